// Blobs are hashed with OpenSSL's libcrypto, which is loaded on demand like libcurl.
#include "runtime/io/hub/BlobHash.h"

#include "runtime/base/Error.h"
#include "runtime/base/Files.h"
#include "runtime/base/SharedLibrary.h"

#include <fmt/ranges.h>
#include <openssl/evp.h>

#include <array>

namespace kiln {
namespace {

struct CryptoLibrary {
  CryptoLibrary() {
    SharedLibrary library(std::array{"libcrypto.so.3", "libcrypto.so.1.1", KILN_CRYPTO_LIBRARY},
                          "checking a download needs OpenSSL's libcrypto",
                          "install it (libssl3 on Debian), or give a local directory");
    library.load(sha1, "EVP_sha1");
    library.load(sha256, "EVP_sha256");
    library.load(create, "EVP_MD_CTX_new");
    library.load(destroy, "EVP_MD_CTX_free");
    library.load(start, "EVP_DigestInit");
    library.load(update, "EVP_DigestUpdate");
    library.load(finish, "EVP_DigestFinal");
  }

  /// The digest of `header` followed by the file, in hexadecimal.
  std::string digest(const EVP_MD *algorithm, std::string_view header,
                     const MappedFile &file) const {
    constexpr size_t chunkBytes = 8 << 20;
    std::unique_ptr<EVP_MD_CTX, decltype(destroy)> context(create(), destroy);
    if (!context || !start(context.get(), algorithm))
      throw failure("OpenSSL cannot compute the hash of a download; check its configuration");
    update(context.get(), header.data(), header.size());
    for (std::span<const std::byte> rest = file.bytes(); !rest.empty();) {
      std::span<const std::byte> chunk = rest.first(std::min(rest.size(), chunkBytes));
      update(context.get(), chunk.data(), chunk.size());
      file.release(chunk);
      rest = rest.subspan(chunk.size());
    }
    std::array<unsigned char, EVP_MAX_MD_SIZE> bytes{};
    unsigned size = 0;
    finish(context.get(), bytes.data(), &size);
    return fmt::format("{:02x}", fmt::join(std::span(bytes).first(size), ""));
  }

  decltype(&EVP_sha1) sha1, sha256;
  decltype(&EVP_MD_CTX_new) create;
  decltype(&EVP_MD_CTX_free) destroy;
  decltype(&EVP_DigestInit) start;
  decltype(&EVP_DigestUpdate) update;
  decltype(&EVP_DigestFinal) finish;
};

} // namespace

bool isHexadecimal(std::string_view text, size_t digits) {
  return text.size() == digits && text.find_first_not_of("0123456789abcdef") == text.npos;
}

bool isHashMismatch(const std::filesystem::path &file, std::string_view hash) {
  bool isLfs = isHexadecimal(hash, 64);
  if (!isLfs && !isHexadecimal(hash, 40))
    return false;
  static const CryptoLibrary crypto;
  MappedFile contents(file, "download");
  if (isLfs)
    return hash != crypto.digest(crypto.sha256(), "", contents);
  // Some mirrors tag a file with the SHA-1 of its contents alone.
  std::string gitHeader = fmt::format("blob {}{}", contents.bytes().size(), '\0');
  return hash != crypto.digest(crypto.sha1(), gitHeader, contents) &&
         hash != crypto.digest(crypto.sha1(), "", contents);
}

} // namespace kiln

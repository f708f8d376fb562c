// Validates an ELF image and copies its loadable segments. No page is writable and executable.
#include "runtime/device/cpu/CodeImage.h"

#include "runtime/base/Error.h"
#include "runtime/pef/CpuFeatures.h"
#include "runtime/pef/Format.h"

#include <elf.h>
#include <sys/mman.h>

#include <cerrno>
#include <cstring>

namespace kiln {
namespace {

/// The range of a 32-bit relative address.
constexpr uint64_t maxImageBytes = uint64_t{1} << 31;

class ElfReader {
public:
  ElfReader(std::span<const std::byte> elf, std::string_view source) : elf(elf), source(source) {}

  /// The segments are in ascending order, and no two share a page.
  std::vector<Elf64_Phdr> loadableSegments() const {
    Elf64_Ehdr header = readHeader();
    std::vector<Elf64_Phdr> loadable;
    uint64_t end = 0;
    for (uint64_t i = 0; i < header.e_phnum; ++i) {
      auto segment = read<Elf64_Phdr>(header.e_phoff + i * sizeof(Elf64_Phdr));
      require(segment.p_type != PT_TLS && segment.p_type != PT_INTERP, "needs a dynamic linker");
      if (segment.p_type == PT_DYNAMIC)
        verifyDynamicSection(segment);
      if (segment.p_type != PT_LOAD || segment.p_memsz == 0)
        continue;
      require(pef::fitsWithin(segment.p_offset, segment.p_filesz, elf.size()) &&
                  segment.p_filesz <= segment.p_memsz &&
                  pef::fitsWithin(segment.p_vaddr, segment.p_memsz, maxImageBytes),
              "has a segment out of bounds");
      require(segment.p_vaddr >= pef::alignUp(end, systemPageBytes()),
              "has segments that share a page");
      require(!(segment.p_flags & PF_W) || !(segment.p_flags & PF_X), "has writable instructions");
      end = segment.p_vaddr + segment.p_memsz;
      loadable.push_back(segment);
    }
    require(!loadable.empty(), "has nothing to load");
    return loadable;
  }

private:
  void require(bool holds, std::string_view fault) const {
    if (!holds)
      throw badInput("{} is not valid: its code {}; compile it again", source, fault);
  }

  template <typename T>
  T read(uint64_t offset) const {
    require(pef::fitsWithin(offset, sizeof(T), elf.size()), "is cut short");
    T value;
    std::memcpy(&value, elf.data() + offset, sizeof value);
    return value;
  }

  Elf64_Ehdr readHeader() const {
    auto header = read<Elf64_Ehdr>(0);
    require(std::memcmp(header.e_ident, ELFMAG, SELFMAG) == 0 &&
                header.e_ident[EI_CLASS] == ELFCLASS64 && header.e_ident[EI_DATA] == ELFDATA2LSB &&
                header.e_type == ET_DYN && header.e_phentsize == sizeof(Elf64_Phdr),
            "is not a 64-bit little-endian ELF shared object");
    require(header.e_machine == (hostArchitecture() == "x86_64" ? EM_X86_64 : EM_AARCH64),
            "is for another architecture");
    return header;
  }

  void verifyDynamicSection(const Elf64_Phdr &segment) const {
    for (uint64_t i = 0; i < segment.p_filesz / sizeof(Elf64_Dyn); ++i) {
      auto entry = read<Elf64_Dyn>(segment.p_offset + i * sizeof(Elf64_Dyn));
      constexpr int64_t packedRelocations = 36; // DT_RELR, which older headers lack.
      int64_t tag = entry.d_tag;
      if (tag == DT_NULL)
        return;
      require(tag != DT_NEEDED && tag != DT_JMPREL, "imports a function");
      require(tag != DT_REL && tag != DT_RELA && tag != packedRelocations, "has relocations");
      require(tag != DT_INIT && tag != DT_INIT_ARRAY, "has initializers");
    }
  }

  std::span<const std::byte> elf;
  std::string_view source;
};

} // namespace

CodeImage::CodeImage(std::span<const std::byte> elf, std::string_view source) : sourceName(source) {
  std::vector<Elf64_Phdr> segments = ElfReader(elf, source).loadableSegments();
  memory = Pages(segments.back().p_vaddr + segments.back().p_memsz);
  for (const Elf64_Phdr &segment : segments) {
    std::byte *start = memory.data() + segment.p_vaddr;
    std::memcpy(start, elf.data() + segment.p_offset, segment.p_filesz);
    int protection = PROT_READ | (segment.p_flags & PF_W ? PROT_WRITE : 0);
    if (segment.p_flags & PF_X) {
      protection |= PROT_EXEC;
      executable.push_back({segment.p_vaddr, segment.p_vaddr + segment.p_filesz});
      __builtin___clear_cache(reinterpret_cast<char *>(start),
                              reinterpret_cast<char *>(start + segment.p_filesz));
    }
    uint64_t intoPage = segment.p_vaddr % systemPageBytes();
    if (::mprotect(start - intoPage, intoPage + segment.p_memsz, protection) != 0)
      throw failure("cannot make the code of {} executable: {}", source, std::strerror(errno));
  }
}

KernelFunction CodeImage::kernelAt(uint64_t address) const {
  for (Range range : executable)
    if (range.begin <= address && address < range.end)
      return reinterpret_cast<KernelFunction>(memory.data() + address);
  throw badInput("{} is not valid: the kernel at {:#x} lies outside its code; compile it again",
                 sourceName, address);
}

} // namespace kiln

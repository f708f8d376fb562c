// The hub client against a hub and a file store on loopback.
#include "runtime/io/hub/RepositoryFiles.h"

#include "runtime/io/hub/HttpClient.h"
#include "runtime/io/hub/HubOptions.h"

#include "ExpectError.h"
#include "LoopbackServer.h"
#include "ScratchDirectory.h"

#include <future>

namespace kiln {
namespace {

using testing::Contains;
using testing::Key;
using testing::Not;
using testing::Pair;

class HubTest : public testing::Test {
protected:
  HubTest() {
    ::setenv("no_proxy", "*", 1);
    options.cacheDir = cache.path;
    options.endpoint = hub.url();
    options.firstBackoff = {};
  }

  Reply serveHub(const Request &request) const {
    std::string target = request.target;
    if (refusal)
      return *refusal;
    if (target.starts_with("/api/"))
      return pages.empty() ? Reply{404} : pages.at(target.ends_with("cursor=2"));
    if (target.starts_with("/old/"))
      return {307, {{"Location", "/ada/model" + target.substr(4)}}};
    if (target.ends_with("/config.json"))
      return {200, {{"ETag", etag}, {"X-Repo-Commit", commit}}, "{}"};
    if (target.ends_with("/weights"))
      return {302,
              {{"Location", store.url() + "/blob"},
               {"X-Linked-Etag", linkedEtag},
               {"X-Linked-Size", "10"},
               {"X-Repo-Commit", commit}}};
    return {404, {{"X-Error-Code", "EntryNotFound"}, {"X-Repo-Commit", commit}}};
  }

  Reply serveStore(const Request &request) const {
    if (!request.headers.contains("Range") || !honoursRanges)
      return {200, {}, weights, breakAfter};
    size_t first = std::stoul(request.headers.at("Range").substr(6));
    return {206,
            {{"Content-Range", fmt::format("bytes {}-9/10", first)}},
            weights.substr(first),
            stallsOnResume ? 0 : breakAfter};
  }

  RepositoryFiles open(const std::string &name = "ada/model") const {
    return RepositoryFiles::open(name, options);
  }

  std::string commit = std::string(40, 'a'), etag = "W/\"c0ffee\"", weights = "0123456789";
  std::string linkedEtag = "\"beef\"";
  std::vector<Reply> pages;
  std::optional<Reply> refusal;
  size_t breakAfter = std::string::npos;
  bool honoursRanges = true, stallsOnResume = false;
  ScratchDirectory cache;
  std::filesystem::path root = cache.path / "models--ada--model";
  HubOptions options;
  LoopbackServer store{[this](const Request &request) { return serveStore(request); }};
  LoopbackServer hub{[this](const Request &request) { return serveHub(request); }};
};

TEST_F(HubTest, FillsTheSharedCacheAndThenAsksOnce) {
  for (size_t requests : {6, 1}) {
    RepositoryFiles model = open();
    EXPECT_EQ(model.require("config.json"), root / "snapshots" / commit / "config.json");
    EXPECT_EQ(contentsOf(model.require("weights")), weights);
    EXPECT_EQ(model.find("vocab.txt"), std::nullopt);
    EXPECT_BAD_INPUT(model.require("vocab.txt"), "has no vocab.txt");
    EXPECT_EQ(hub.takeRequests().size(), requests);
  }
  EXPECT_EQ(contentsOf(root / "refs/main"), commit);
  EXPECT_EQ(read_symlink(root / "snapshots" / commit / "config.json"), "../../blobs/c0ffee");
  EXPECT_TRUE(exists(root / ".no_exist" / commit / "vocab.txt"));
  EXPECT_TRUE(exists(cache.path / ".locks/models--ada--model/beef.lock"));
}

TEST_F(HubTest, ANewCommitReusesUnchangedBlobs) {
  open().require("weights");
  commit = std::string(40, 'b');
  EXPECT_EQ(open().require("weights"), root / "snapshots" / commit / "weights");
  EXPECT_EQ(contentsOf(root / "refs/main"), commit);
  EXPECT_EQ(store.takeRequests().size(), 1u);
}

TEST_F(HubTest, FollowsAnOldNameAndKeepsTheTokenFromOtherHosts) {
  options.token = "secret";
  EXPECT_EQ(contentsOf(open("old").require("weights")), weights);
  for (const Request &request : hub.takeRequests())
    EXPECT_THAT(request.headers, Contains(Pair("Authorization", "Bearer secret")));
  EXPECT_THAT(store.takeRequests().at(0).headers, Not(Contains(Key("Authorization"))));
}

TEST_F(HubTest, ResumesABrokenDownload) {
  breakAfter = 4;
  EXPECT_EQ(contentsOf(open().require("weights")), weights);
  EXPECT_THAT(store.takeRequests().at(2).headers, Contains(Pair("Range", "bytes=8-")));
}

TEST_F(HubTest, KeepsAFailedDownloadForTheNextRun) {
  breakAfter = 4;
  stallsOnResume = true;
  EXPECT_FAILURE(open().require("weights"), "again to resume");
  EXPECT_EQ(contentsOf(root / "blobs/beef.incomplete"), "0123");
  EXPECT_FALSE(exists(root / "snapshots"));
  breakAfter = std::string::npos;
  honoursRanges = false;
  EXPECT_EQ(contentsOf(open().require("weights")), weights);
}

TEST_F(HubTest, RefusesAFileOfAnotherSize) {
  weights += "x";
  EXPECT_FAILURE(open().require("weights"), "does not match the size");
  EXPECT_FALSE(exists(root / "blobs/beef"));
}

TEST_F(HubTest, ChecksBothKindsOfHash) {
  // From `sha256sum` and `git hash-object`.
  linkedEtag = "84d89877f0d4041efb6bf91a16f0248f2fd573e6af05c19f96bedb9f882f7882";
  etag = "9e26dfeeb6e641a33dae4961196235bdb965b21b";
  weights[3] = 'x';
  EXPECT_FAILURE(open().require("weights"), "differed from its hash");
  EXPECT_TRUE(is_empty(root / "blobs"));
  weights[3] = '3';
  cache.write("models--ada--model/blobs/" + linkedEtag + ".incomplete", "xx");
  EXPECT_EQ(contentsOf(open().require("weights")), weights);
  EXPECT_EQ(contentsOf(open().require("config.json")), "{}");
  commit = std::string(40, 'b');
  etag[0] = '0';
  EXPECT_FAILURE(open().require("config.json"), "differed from its hash");
}

TEST_F(HubTest, OneListingAnswersForEveryAbsentFile) {
  auto page = [](std::string_view file) {
    return fmt::format(R"([{{"type": "file", "path": "{}", "size": 2, "oid": "1"}}])", file);
  };
  pages = {{200, {{"Link", "<" + hub.url() + R"(/api/?cursor=2>; rel="next")"}}, page("weights")},
           {200, {}, page("config.json")}};
  for (size_t requests : {4, 0}) {
    RepositoryFiles model = open();
    model.require("config.json");
    for (const char *file : {"modules.json", "vocab.txt", "1_Pooling/config.json"})
      EXPECT_EQ(model.find(file), std::nullopt);
    EXPECT_TRUE(model.subfolder(".").contains("weights"));
    EXPECT_EQ(hub.takeRequests().size(), requests);
    options.offline = true;
  }
  EXPECT_BAD_INPUT(open().find("weights"), "does not have its weights");
}

TEST_F(HubTest, ADamagedListingProvesNothing) {
  for (const char *body : {"[]", "{}", "<html>", R"([{"type": "file"}])"}) {
    pages = {{200, {}, body}};
    RepositoryFiles model = open();
    model.require("config.json");
    EXPECT_TRUE(model.contains("weights")) << body;
    cache.write("models--ada--model/trees/" + commit + ".json", body);
  }
}

TEST_F(HubTest, ReadsHowLongToWait) {
  auto waitAfter = [&](Reply reply) {
    refusal = std::move(reply);
    return HttpClient(options).head(hub.url() + "/").retryAfter.count();
  };
  EXPECT_EQ(waitAfter({503, {{"Retry-After", "7"}}}), 7);
  EXPECT_EQ(waitAfter({429, {{"RateLimit", R"("api"; r=0; t=55)"}, {"Retry-After", "7"}}}), 55);
  EXPECT_EQ(waitAfter({429, {{"RateLimit", R"("api";r=10;t=55)"}}}), 0);
  refusal = Reply{429, {{"Retry-After", "3600"}}};
  EXPECT_FAILURE(open().find("config.json"), "wait 3600 s");
}

TEST_F(HubTest, ARecordKeepsAJobToOneCommit) {
  options.record = std::make_shared<SourceRecord>();
  std::filesystem::path first = open().require("config.json");
  commit = std::string(40, 'b');
  EXPECT_EQ(open().require("config.json"), first);
  EXPECT_THAT(options.record->files,
              testing::ElementsAre(Pair("ada/model@main/config.json", first)));
}

TEST_F(HubTest, TwoClientsDownloadOnce) {
  auto other = std::async(std::launch::async, [&] { return open().require("weights"); });
  EXPECT_EQ(open().require("weights"), other.get());
  EXPECT_EQ(store.takeRequests().size(), 1u);
}

TEST_F(HubTest, UsesTheCacheWithoutTheNetwork) {
  open().require("config.json");
  refusal = Reply{0};
  RepositoryFiles model = open();
  EXPECT_EQ(contentsOf(model.require("config.json")), "{}");
  EXPECT_FAILURE(model.require("weights"), "unreachable");
  EXPECT_FAILURE(model.find("modules.json"), "does not say whether");
  EXPECT_FAILURE(open("ada/other").find("config.json"), "unreachable");
  hub.takeRequests();
  options.offline = true;
  EXPECT_EQ(contentsOf(open().require("config.json")), "{}");
  EXPECT_BAD_INPUT(open().require("weights"), "HF_HUB_OFFLINE");
  EXPECT_BAD_INPUT(open().contains("modules.json"), (root / "snapshots" / commit).string());
  EXPECT_TRUE(hub.takeRequests().empty());
}

TEST_F(HubTest, AnOutageHalfWayIsNotAMissingFile) {
  RepositoryFiles model = open();
  model.require("config.json");
  refusal = Reply{503};
  EXPECT_FAILURE(model.find("vocab.txt"), "HTTP status 503");
  EXPECT_EQ(hub.takeRequests().size(), 2u + 1u + 6u) << "the config, the listing, six attempts";
}

TEST_F(HubTest, ExplainsRefusals) {
  options.revision = "refs/pr/1";
  refusal = Reply{401, {{"X-Error-Code", "GatedRepo"}}};
  EXPECT_BAD_INPUT(open().find("config.json"), "is gated");
  EXPECT_EQ(hub.takeRequests().at(0).target, "/ada/model/resolve/refs%2Fpr%2F1/config.json");
  refusal = Reply{401, {{"X-Error-Code", "RepoNotFound"}}};
  EXPECT_BAD_INPUT(open().find("config.json"), "neither a directory nor a model");
  refusal = Reply{404, {{"X-Error-Code", "RevisionNotFound"}}};
  EXPECT_BAD_INPUT(open().find("config.json"), "no revision 'refs/pr/1'");
  refusal = Reply{404};
  EXPECT_BAD_INPUT(open().require("config.json"), "no such model");
  refusal = Reply{302, {{"Location", "/again"}}};
  EXPECT_FAILURE(open().find("config.json"), "too many redirects");
  EXPECT_TRUE(is_empty(cache.path));
}

TEST_F(HubTest, TextStaysOutOfPathsAndHeaders) {
  EXPECT_BAD_INPUT(open("./no/directory"), "neither a directory nor a hub name");
  EXPECT_BAD_INPUT(open(cache.write("file", "")), "is a file");
  EXPECT_BAD_INPUT(open().find("../config.json"), "outside its directory");
  etag = "\"../../escape\"";
  EXPECT_FAILURE(open().find("config.json"), "no valid ETag");
  options.token = "a\r\nX-Other: b";
  EXPECT_BAD_INPUT(open().find("config.json"), "HF_TOKEN");
  options.revision = "../up";
  EXPECT_BAD_INPUT(open(), "--revision");
}

TEST_F(HubTest, GoesThroughAProxy) {
  ::setenv("no_proxy", "", 1);
  ::setenv("NO_PROXY", "", 1);
  ::setenv("http_proxy", hub.url().c_str(), 1);
  options.endpoint = store.url();
  EXPECT_EQ(contentsOf(open().require("config.json")), "{}");
  EXPECT_TRUE(store.takeRequests().empty());
}

TEST_F(HubTest, ReadsTheEnvironment) {
  for (const char *name : {"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN", "HF_TOKEN_PATH", "HF_HUB_CACHE",
                           "HUGGINGFACE_HUB_CACHE"})
    ::unsetenv(name);
  ::setenv("HF_HOME", cache.path.c_str(), 1);
  ::setenv("HF_ENDPOINT", (hub.url() + "/").c_str(), 1);
  ::setenv("HF_HUB_OFFLINE", "Yes", 1);
  cache.write("token", "stored\n");
  HubOptions read = HubOptions::fromEnvironment();
  EXPECT_EQ(read.cacheDir, cache.path / "hub");
  EXPECT_EQ(read.endpoint, hub.url());
  EXPECT_EQ(read.token, "stored");
  EXPECT_TRUE(read.offline);
  ::setenv("HF_HUB_CACHE", "second", 1);
  EXPECT_EQ(HubOptions::fromEnvironment().cacheDir, "second");
  EXPECT_EQ(HubOptions::fromEnvironment({.cacheDir = "first"}).cacheDir, "first");

  ::setenv("HOME", "/home/ada", 1);
  ::setenv("DISK", "a b", 1);
  ::unsetenv("UNSET");
  ::setenv("HF_HUB_CACHE", "~/$DISK/${DISK}c/$UNSET/${DISK/$", 1);
  EXPECT_EQ(HubOptions::fromEnvironment().cacheDir, "/home/ada/a b/a bc/$UNSET/${DISK/$");

  EXPECT_EQ(HubOptions::fromEnvironment({.token = false}).token, "");
  ::setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1", 1);
  EXPECT_EQ(HubOptions::fromEnvironment().token, "");
  EXPECT_EQ(HubOptions::fromEnvironment({.token = true}).token, "stored");
  EXPECT_EQ(HubOptions::fromEnvironment({.token = "given"}).token, "given");
  cache.write("token", "");
  EXPECT_BAD_INPUT(HubOptions::fromEnvironment({.token = true}), "there is none");
}

} // namespace
} // namespace kiln

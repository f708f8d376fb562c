// The hub client against a hub and a file store on loopback.
#include "runtime/hub/ModelFolder.h"

#include "ExpectError.h"
#include "LoopbackServer.h"
#include "ScratchFolder.h"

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
  }

  Reply serveHub(const Request &request) const {
    std::string target = request.target;
    if (refusal)
      return *refusal;
    if (target.starts_with("/old/"))
      return {307, {{"Location", "/ada/model" + target.substr(4)}}};
    if (target.ends_with("/config.json"))
      return {200, {{"ETag", etag}, {"X-Repo-Commit", commit}}, "{}"};
    if (target.ends_with("/weights"))
      return {302,
              {{"Location", store.url() + "/blob"},
               {"X-Linked-Etag", "\"beef\""},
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

  ModelFolder open(const std::string &name = "ada/model") const {
    return ModelFolder::open(name, options);
  }

  std::string commit = std::string(40, 'a'), etag = "W/\"c0ffee\"", weights = "0123456789";
  std::optional<Reply> refusal;
  size_t breakAfter = std::string::npos;
  bool honoursRanges = true, stallsOnResume = false;
  ScratchFolder cache;
  std::filesystem::path root = cache.path / "models--ada--model";
  HubOptions options;
  LoopbackServer store{[this](const Request &request) { return serveStore(request); }};
  LoopbackServer hub{[this](const Request &request) { return serveHub(request); }};
};

TEST_F(HubTest, FillsTheSharedCacheAndThenAsksOnce) {
  for (size_t requests : {5, 1}) {
    ModelFolder model = open();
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

TEST_F(HubTest, TwoClientsDownloadOnce) {
  auto other = std::async(std::launch::async, [&] { return open().require("weights"); });
  EXPECT_EQ(open().require("weights"), other.get());
  EXPECT_EQ(store.takeRequests().size(), 1u);
}

TEST_F(HubTest, UsesTheCacheWithoutTheNetwork) {
  open().require("config.json");
  refusal = Reply{0};
  ModelFolder model = open();
  EXPECT_EQ(contentsOf(model.require("config.json")), "{}");
  EXPECT_FAILURE(model.require("weights"), "out of reach");
  EXPECT_FAILURE(open("ada/other").find("config.json"), "out of reach");
  hub.takeRequests();
  options.offline = true;
  EXPECT_EQ(contentsOf(open().require("config.json")), "{}");
  EXPECT_BAD_INPUT(open().require("weights"), "HF_HUB_OFFLINE");
  EXPECT_TRUE(hub.takeRequests().empty());
}

TEST_F(HubTest, AnOutageHalfWayIsNotAMissingFile) {
  ModelFolder model = open();
  model.require("config.json");
  refusal = Reply{503};
  EXPECT_FAILURE(model.find("vocab.txt"), "HTTP status 503");
  EXPECT_EQ(hub.takeRequests().size(), 2u + 4u) << "a look-up and a download, then four attempts";
}

TEST_F(HubTest, ExplainsRefusals) {
  options.revision = "refs/pr/1";
  refusal = Reply{401, {{"X-Error-Code", "GatedRepo"}}};
  EXPECT_BAD_INPUT(open().find("config.json"), "is gated");
  EXPECT_EQ(hub.takeRequests().at(0).target, "/ada/model/resolve/refs%2Fpr%2F1/config.json");
  refusal = Reply{401, {{"X-Error-Code", "RepoNotFound"}}};
  EXPECT_BAD_INPUT(open().find("config.json"), "neither a folder nor a model");
  refusal = Reply{404, {{"X-Error-Code", "RevisionNotFound"}}};
  EXPECT_BAD_INPUT(open().find("config.json"), "no revision 'refs/pr/1'");
  refusal = Reply{404};
  EXPECT_BAD_INPUT(open().require("config.json"), "no such model");
  refusal = Reply{302, {{"Location", "/again"}}};
  EXPECT_FAILURE(open().find("config.json"), "redirects without end");
  EXPECT_TRUE(is_empty(cache.path));
}

TEST_F(HubTest, TextStaysOutOfPathsAndHeaders) {
  EXPECT_BAD_INPUT(open("./no/folder"), "neither a folder nor a hub name");
  EXPECT_BAD_INPUT(open(cache.write("file", "")), "is a file");
  EXPECT_BAD_INPUT(open().find("../config.json"), "outside its folder");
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
  EXPECT_EQ(HubOptions::fromEnvironment("v2", "first").cacheDir, "first");
}

} // namespace
} // namespace kiln

// Writes the HTML report. The page is a fixed template. Profile data enters it only as JSON, which
// the script inserts as text nodes, so names cannot inject markup.
#include "runtime/pef/Sharding.h"
#include "tools/profile/Reports.h"
#include "tools/profile/report/Assets.h"

#include <set>

namespace kiln {

/// Precomputes a prediction for every setting of the page's controls.
static OrderedJson pageChoices(const Profile &profile) {
  std::set<size_t> batches{1, 2, 4, 8, 16, 32, 64, 128, 256, profile.batchSize};
  std::set<uint32_t> counts{1};
  OrderedJson instances = OrderedJson::array(), devices = instances, grid = instances;
  if (pef::rankCount(profile.program()) == 1) {
    counts = {1, 2, 4, 8, 16, 32, 64};
    for (const CloudInstance &instance : profile.table.instances) {
      counts.insert(instance.devices);
      instances.push_back({{"name", instance.name},
                           {"device", instance.device},
                           {"devices", instance.devices},
                           {"usd_per_hour", instance.dollarsPerHour},
                           {"date", instance.date}});
    }
  }
  Predictor predictor = profile.predictor();
  for (const std::string &device : predictor.deviceNames()) {
    devices.push_back(capacityAsJson(predictor.capacity(device)));
    for (size_t batch : batches)
      for (uint32_t count : counts)
        grid.push_back(predictionAsJson(predictor.predict(device, {batch}, count)));
  }
  return {{"batches", batches}, {"devices", devices}, {"instances", instances}, {"grid", grid}};
}

/// Only a '<' can end a script element or start a comment in it.
static std::string escapeForScript(std::string_view json) {
  std::string safe;
  for (char c : json)
    c == '<' ? safe.append("\\u003c") : safe.append(1, c);
  return safe;
}

std::string profileAsHtml(const Profile &profile) {
  OrderedJson data = profileAsJson(profile);
  data["choices"] = pageChoices(profile);
  std::string page;
  std::string_view rest = reportPage();
  auto fill = [&](std::string_view mark, std::string_view text) {
    page.append(rest.substr(0, rest.find(mark))).append(text);
    rest.remove_prefix(rest.find(mark) + mark.size());
  };
  fill("@STYLE@", reportStyle());
  fill("@DATA@", escapeForScript(formatJson(data)));
  fill("@SCRIPT@", reportScript());
  return page.append(rest);
}

} // namespace kiln

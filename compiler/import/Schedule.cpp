// The exported graph is not functional: an op may change a tensor through a view of it.

#include "compiler/import/Schedule.h"

namespace kiln::aten {

using llvm::StringRef;

StringRef Step::getSelf() const {
  bool isNamed = !node->arguments.empty() && node->arguments[0].second.kind == Argument::Name;
  return isNamed ? StringRef(node->arguments[0].second.text) : "";
}

static Step findRule(const Node &node) {
  auto [space, overload] = StringRef(node.target).split('.');
  StringRef name = overload.split('.').first;
  const Rules &rules = Rules::get();
  Step step{&node};
  if (!llvm::is_contained<ArrayRef<StringRef>>({"aten", "_operator", "math", "torch"}, space))
    return step;
  auto found = rules.contains(overload) ? rules.find(overload) : rules.find(name);
  step.isInPlace = name.starts_with("__i") || (found == rules.end() && name.consume_back("_"));
  if (found == rules.end())
    found = rules.find(name);
  step.rule = found == rules.end() ? nullptr : &found->second;
  return step;
}

static void forEachName(const Argument &argument, llvm::function_ref<void(StringRef)> visit) {
  if (argument.kind == Argument::Name)
    visit(argument.text);
  for (const Argument &item : argument.items)
    forEachName(item, visit);
}

static bool sharesMemory(const Program &program, const Step &step) {
  auto getType = [&](StringRef name) {
    auto found = program.types.find(name.str());
    return found == program.types.end() ? std::nullopt : std::optional(found->second);
  };
  bool isView = step.rule && (step.rule->kind == Rule::View || step.rule->kind == Rule::ViewOrCopy);
  return !step.getSelf().empty() && !step.node->results.empty() &&
         (step.isInPlace || (isView && getType(step.getSelf()) == getType(step.node->results[0])));
}

Schedule::Schedule(const Program &program, ArrayRef<Output> outputs) {
  auto getOwner = [&](StringRef name) { return owners.contains(name) ? owners[name] : name.str(); };
  std::vector<Step> all;
  // One more than the index of the step that defines each value, and zero for an input.
  llvm::StringMap<size_t> births;
  for (const Node &node : program.nodes) {
    const Step &step = all.emplace_back(findRule(node));
    std::string owner = getOwner(step.getSelf());
    if (step.isInPlace && program.placeholders.contains(owner))
      throw badInput("Kiln cannot import {}: {:.80} changes {:.200}. If only training does that, "
                     "call `eval()` on its module",
                     program.source, node.target, program.placeholders.at(owner)->name);
    for (const std::string &result : node.results) {
      births[result] = all.size();
      if (sharesMemory(program, step))
        owners[result] = owner;
    }
  }

  // For each owner of memory, the birth of the oldest of its names that is read from here on.
  llvm::StringMap<size_t> oldestRead;
  llvm::StringSet<> needed;
  auto noteRead = [&](StringRef name, const Step &reader) {
    needed.insert(name);
    if (reader.rule && reader.rule->kind == Rule::Shape)
      return;
    readers[name].push_back(reader);
    size_t &oldest = oldestRead.try_emplace(getOwner(name), SIZE_MAX).first->second;
    oldest = std::min(oldest, births.lookup(name));
  };
  for (const Output &output : outputs)
    noteRead(output.value, {});
  for (size_t index = all.size(); index-- > 0;) {
    Step step = all[index];
    auto later = oldestRead.find(getOwner(step.getSelf()));
    step.isSeenLater = step.isInPlace && later != oldestRead.end() && later->second <= index;
    if (!step.isSeenLater &&
        llvm::none_of(step.node->results, [&](auto &result) { return needed.contains(result); }))
      continue;
    for (const auto &[name, argument] : step.node->arguments)
      forEachName(argument, [&](StringRef operand) { noteRead(operand, step); });
    steps.push_back(step);
  }
  std::ranges::reverse(steps);
}

} // namespace kiln::aten

// Finds each parameter of a model among the tensors of its checkpoint and its adapter.
#pragma once

#include "runtime/io/model/Adapter.h"
#include "runtime/io/model/ModelDirectory.h"
#include "runtime/pef/Program.h"

namespace kiln {

class StoredTensors {
public:
  /// Where one parameter's value comes from.
  struct Match {
    /// Its tensor is null if nothing is stored.
    Checkpoint::Entry entry{};
    /// Null if no adapter changes it.
    const TensorChange *change = nullptr;
  };

  /// Names match after the model's `renamings`, and with or without its `prefix` ("bert").
  StoredTensors(const ModelDirectory &directory, const pef::ModelT &model);

  /// Adds the tensors of a sentence-transformers module, as "<subdirectory>/<name>".
  void addSubdirectory(const std::string &subdirectory);

  Match find(const pef::ParameterT &parameter) const;
  /// A tensor of the base checkpoint, or null.
  const Tensor *find(const std::string &name) const;

  /// Whether the checkpoint stores different values for tensors that are tied to the parameter.
  bool breaksTie(const pef::ParameterT &parameter) const;

  /// Throws for a tensor that belongs to a module of the model but matches none of `parameters`.
  /// Such a tensor shows that the checkpoint has another architecture.
  void rejectUnexpectedTensors(const pef::Tables<pef::ParameterT> &parameters) const;

private:
  using Renamings = std::span<const std::unique_ptr<pef::RenamingT>>;
  void add(const std::string &name, Checkpoint::Entry entry, Renamings renamings);
  std::string keyOf(const std::string &name) const;
  std::vector<std::string> keysOf(const pef::ParameterT &parameter) const;

  RepositoryFiles root;
  std::string prefix;
  std::deque<Checkpoint> checkpoints;
  /// The parts of the tensors that a renaming has split.
  std::deque<Tensor> parts;
  std::optional<Adapter> adapter;
  /// Both are keyed by `keyOf`.
  Checkpoint::Entries entries;
  std::map<std::string, const TensorChange *> changes;
};

} // namespace kiln

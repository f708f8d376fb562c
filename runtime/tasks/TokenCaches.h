// Copies rows of a decoder's self-attention caches between the device and the host.
#pragma once

#include <memory>
#include <span>
#include <vector>

namespace kiln {

class DeviceMesh;

class TokenCaches {
public:
  /// One token's keys and values, in all layers and on all tensor ranks. Branches that start alike
  /// share their rows.
  using Row = std::shared_ptr<const std::vector<float>>;

  /// `mesh` must outlive this.
  explicit TokenCaches(DeviceMesh &mesh);

  Row read(size_t index) const;
  /// Overwrites the first rows of the caches. A null row stands for zeros.
  void write(std::span<const Row> rows);

private:
  struct Cache {
    int rank;
    size_t buffer;
    /// Its part of a Row.
    size_t offset, width;
  };

  DeviceMesh &mesh;
  std::vector<Cache> caches;
  size_t rowWidth = 0;
};

} // namespace kiln

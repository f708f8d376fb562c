// Each cache is a row-major matrix in the device's state, with a row for each token.
#include "runtime/tasks/TokenCaches.h"

#include "runtime/mesh/DeviceMesh.h"

#include <algorithm>

namespace kiln {

TokenCaches::TokenCaches(DeviceMesh &mesh) : mesh(mesh) {
  const pef::ProgramT &program = mesh.program();
  for (size_t index = 0; index < program.buffers.size(); ++index) {
    const pef::BufferT &buffer = *program.buffers[index];
    bool holdsTokens = buffer.name.ends_with(".self_attn.key_cache") ||
                       buffer.name.ends_with(".self_attn.value_cache");
    if (buffer.storage != pef::Storage::State || buffer.shape.size() != 2 || !holdsTokens)
      continue;
    for (uint32_t rank = 0; rank < program.tensor_ranks; ++rank) {
      auto width = static_cast<size_t>(buffer.shape.back());
      caches.push_back({static_cast<int>(rank), index, rowWidth, width});
      rowWidth += width;
    }
  }
}

TokenCaches::Row TokenCaches::read(size_t index) const {
  auto row = std::make_shared<std::vector<float>>(rowWidth);
  for (auto [rank, buffer, offset, width] : caches)
    mesh.read(rank, buffer, index * width, std::span(*row).subspan(offset, width));
  return row;
}

void TokenCaches::write(std::span<const Row> rows) {
  std::vector<float> matrix;
  for (auto [rank, buffer, offset, width] : caches) {
    matrix.assign(rows.size() * width, 0);
    for (size_t i = 0; i < rows.size(); ++i)
      if (rows[i])
        std::copy_n(rows[i]->data() + offset, width, matrix.data() + i * width);
    mesh.write(rank, buffer, 0, matrix);
  }
}

} // namespace kiln

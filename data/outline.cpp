#include <bit>
#include <cstring>

#include <maskwright/data/masks/runs.h>
#include <maskwright/data/outline.h>

namespace maskwright {

Outline append_outline(const Rle& rle, OutlinePool& pool) {
  const Outline outline{pool.size(), static_cast<uint32_t>(rle.counts.size()), MaskKind::kRuns,
                        rle.height, rle.width};
  pool.insert(pool.end(), rle.counts.begin(), rle.counts.end());
  return outline;
}

Outline append_outline(const std::vector<std::vector<float>>& parts, OutlinePool& pool) {
  if (parts.empty()) return {};
  const size_t offset = pool.size();
  for (const std::vector<float>& part : parts) {
    const auto points = static_cast<uint32_t>(part.size() / 2);
    pool.push_back(points);
    for (uint32_t i = 0; i < 2 * points; ++i) pool.push_back(std::bit_cast<uint32_t>(part[i]));
  }
  return {offset, static_cast<uint32_t>(pool.size() - offset), MaskKind::kPolygons};
}

std::vector<std::vector<float>> polygons_of(const Outline& outline, const OutlinePool& pool) {
  std::vector<std::vector<float>> parts;
  if (outline.kind != MaskKind::kPolygons) return parts;
  const std::span<const uint32_t> words = words_of(outline, pool);
  for (size_t at = 0; at < words.size(); at += 1 + parts.back().size()) {
    std::vector<float>& part = parts.emplace_back(2 * words[at]);
    if (!part.empty()) std::memcpy(part.data(), &words[at + 1], part.size() * sizeof(float));
  }
  return parts;
}

Rle outline_to_rle(const Outline& outline, const OutlinePool& pool, int height, int width) {
  if (outline.kind == MaskKind::kRuns) {
    const Runs runs = words_of(outline, pool);
    return {outline.height, outline.width, {runs.begin(), runs.end()}};
  }
  std::vector<Rle> masks;
  for (const std::vector<float>& part : polygons_of(outline, pool)) {
    masks.push_back(polygon_to_rle(part, height, width));
  }
  if (masks.empty()) return {height, width, {static_cast<uint32_t>(height) * width}};
  // In pairs, so that an object of thousands of parts does not take quadratic time.
  for (size_t gap = 1; gap < masks.size(); gap *= 2) {
    for (size_t i = 0; i + gap < masks.size(); i += 2 * gap) {
      masks[i] = merge(masks[i], masks[i + gap]);
    }
  }
  return std::move(masks.front());
}

}  // namespace maskwright

#pragma once

#include <maskwright/core/ops/kernels/box.h>
#include <maskwright/core/ops/kernels/detection_options.h>

namespace maskwright::kernels {

inline constexpr int kMaxAnchorShapes = 32;

/// How anchors are numbered: level by level, then by row, column and shape.
struct AnchorGrid {
  int levels = 0;
  int shapes = 0;
  int first[kMaxLevels + 1] = {};
  int width[kMaxLevels] = {};

  struct Place {
    int level, y, x, shape;
  };

  [[nodiscard]] MASKWRIGHT_INLINE Place place(int anchor) const {
    int level = 0;
    while (anchor >= first[level + 1]) ++level;
    int index = anchor - first[level];
    const int shape = peel(index, shapes);
    const int x = peel(index, width[level]);
    return {level, index, x, shape};
  }
};

struct MakeAnchors {
  int64_t count = 0;
  AnchorGrid grid;
  float stride[kMaxLevels] = {};
  float offset[kMaxLevels] = {};
  float size[kMaxLevels][kMaxAnchorShapes][2] = {};
  Box* anchors = nullptr;

  MASKWRIGHT_INLINE void item(int i) const {
    const auto [level, row, column, shape] = grid.place(i);
    const float x = (static_cast<float>(column) + offset[level]) * stride[level];
    const float y = (static_cast<float>(row) + offset[level]) * stride[level];
    const float half_width = size[level][shape][0] / 2;
    const float half_height = size[level][shape][1] / 2;
    anchors[i] = {x - half_width, y - half_height, x + half_width, y + half_height};
  }
};

/// Puts a level's predictions among those of all anchors, in fp32. A cell has a logit for each
/// shape, then four deltas for each, then padding.
struct SpreadPredictions {
  int64_t count;  // N * anchors
  Element element;
  int anchors, shapes, channels;  // Of the level.
  int all_anchors;
  const void* cells;
  float* logits;  // Both from the level's first anchor on.
  Deltas* deltas;

  template <typename T>
  MASKWRIGHT_INLINE void item(int i) const {
    const T* cell = static_cast<const T*>(cells) + int64_t{i / shapes} * channels;
    const int shape = i % shapes;
    const auto delta = [&](int k) { return static_cast<float>(cell[shapes + 4 * shape + k]); };
    const int64_t place = int64_t{i / anchors} * all_anchors + i % anchors;
    const Deltas moves{delta(0), delta(1), delta(2), delta(3)};
    logits[place] = static_cast<float>(cell[shape]);
    deltas[place] = moves;
  }
};

/// Empties the scores of the background, of empty proposals, and those that are too low.
struct DropScores {
  int64_t count;  // Proposals * classes
  int classes;
  float threshold;
  const float* proposal_scores;
  float* scores;

  MASKWRIGHT_INLINE void item(int i) const {
    if (i % classes == 0 || proposal_scores[i / classes] == kEmpty || scores[i] <= threshold)
      scores[i] = kEmpty;
  }
};

/// Makes the boxes of the candidates that top-k chose, and empties those that are too small.
/// Candidate c is class c % classes of reference box c / classes.
struct DecodeBoxes {
  int64_t count;  // N * chosen
  int chosen;
  int candidates;  // For each image.
  int classes;
  const int32_t* indices;
  const Box* references;
  int64_t references_stride;  // Between images; 0 for anchors.
  const Deltas* deltas;       // [N, candidates]
  Deltas weights;
  float height, width, min_size;
  float* scores;
  Box* boxes;
  int32_t* labels;

  MASKWRIGHT_INLINE void item(int i) const {
    const int64_t image = i / chosen;
    const int candidate = indices[i];
    Box box{0, 0, 0, 0};
    if (candidate >= 0) {
      const Box from = references[image * references_stride + candidate / classes];
      const Deltas d = deltas[image * candidates + candidate];
      const float x = from.x1 + from.width() / 2 + d.x / weights.x * from.width();
      const float y = from.y1 + from.height() / 2 + d.y / weights.y * from.height();
      const float w = expf(fminf(d.width / weights.width, kMaxLogScale)) * from.width();
      const float h = expf(fminf(d.height / weights.height, kMaxLogScale)) * from.height();
      box = {clamp(x - w / 2, 0, width), clamp(y - h / 2, 0, height), clamp(x + w / 2, 0, width),
             clamp(y + h / 2, 0, height)};
    }
    if (!(box.width() > min_size && box.height() > min_size)) scores[i] = kEmpty;
    boxes[i] = box;
    labels[i] = candidate >= 0 ? candidate % classes : 0;
  }
};

/// Picks boxes and labels by top-k's indices; an empty slot gets zeros.
struct GatherBoxes {
  int64_t count;  // N * kept
  int kept;
  int candidates;
  const int32_t* indices;
  const Box* boxes;
  const int32_t* labels;
  Box* kept_boxes;
  int32_t* kept_labels;

  MASKWRIGHT_INLINE void item(int i) const {
    const int64_t from = int64_t{i / kept} * candidates + indices[i];
    kept_boxes[i] = indices[i] >= 0 ? boxes[from] : Box{0, 0, 0, 0};
    kept_labels[i] = indices[i] >= 0 ? labels[from] : 0;
  }
};

}  // namespace maskwright::kernels

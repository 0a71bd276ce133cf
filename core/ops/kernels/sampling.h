#pragma once

#include <cstring>

#include <maskwright/core/batch_layout.h>
#include <maskwright/core/ops/kernels/box.h>
#include <maskwright/core/random.h>

namespace maskwright::kernels {

/// Boxes to be matched, and the objects of their images.
struct Matching {
  int candidates;  // For each image.
  int slots;       // Object slots for each image.
  const Box* boxes;
  int64_t boxes_stride;  // Between images; 0 for anchors.
  const Box* objects;
  const int32_t* labels;
};

/// Raises each object's `best_iou`, which starts at zero, to that of its best box.
struct FindBestIou {
  int64_t count;  // N * candidates
  Matching in;
  float* best_iou;

  MASKWRIGHT_INLINE void item(int i) const {
    const int candidate = peel(i, in.candidates);
    const Box box = in.boxes[i * in.boxes_stride + candidate];
    for (int g = i * in.slots; g < (i + 1) * in.slots && in.labels[g] != 0; ++g) {
      const float overlap = iou(box, in.objects[g]);
      if (overlap > 0) raise(best_iou + g, overlap);
    }
  }

  static MASKWRIGHT_INLINE void raise(float* best, float value) {
#ifdef __CUDA_ARCH__
    // Floats that are not negative order as their bits do.
    if (value > __ldcg(best)) atomicMax(reinterpret_cast<int*>(best), __float_as_int(value));
#else
    float seen = 0;
    while (value > seen && !__atomic_compare_exchange(best, &seen, &value, true, __ATOMIC_RELAXED,
                                                      __ATOMIC_RELAXED)) {
    }
#endif
  }
};

/// Finds each box's object and gives the box a random ticket in the draw for positives or in that
/// for negatives, or in neither. The highest tickets are then a uniform sample.
struct MatchBoxes {
  static constexpr float kCrowdCover = 0.5F;  // A box with more of its area in a crowd is ignored.

  int64_t count;  // N * candidates
  Matching in;
  float positive_iou, negative_iou_high, negative_iou_low;
  const float* best_iou;  // If given, each object's best boxes are positive too.
  const int64_t* keys;
  uint64_t salt;
  int32_t* matches;  // [N, candidates]
  float* tickets;    // [N, 2, candidates]

  MASKWRIGHT_INLINE void item(int i) const {
    int image = i;
    const int candidate = peel(image, in.candidates);
    const Box box = in.boxes[image * in.boxes_stride + candidate];
    float best = 0;
    int match = -1;
    bool best_of_an_object = false;
    bool in_crowd = false;
    for (int slot = 0; slot < in.slots; ++slot) {
      const int g = image * in.slots + slot;
      if (in.labels[g] == 0) break;
      if (in.labels[g] == kCrowdLabel) {
        in_crowd = in_crowd || intersection(box, in.objects[g]) > kCrowdCover * box.area();
        continue;
      }
      const float overlap = iou(box, in.objects[g]);
      if (overlap > best) {
        best = overlap;
        match = slot;
      }
      if (best_iou != nullptr && overlap > 0 && overlap == best_iou[g]) best_of_an_object = true;
    }
    const bool positive = match >= 0 && (best >= positive_iou || best_of_an_object);
    const bool negative = !positive && !in_crowd && !box.empty() && best < negative_iou_high &&
                          best >= negative_iou_low;
    const uint64_t draw = scramble(scramble(static_cast<uint64_t>(keys[image]) ^ salt) + candidate);
    const auto ticket = static_cast<float>(static_cast<uint32_t>(draw >> 40U));
    matches[i] = match;
    tickets[(int64_t{2} * image) * in.candidates + candidate] = positive ? ticket : kEmpty;
    tickets[(int64_t{2} * image + 1) * in.candidates + candidate] = negative ? ticket : kEmpty;
  }
};

/// Fills each image's slots with up to `max_positives` drawn positives, then with negatives.
struct FillSamples {
  int64_t count;  // N * samples
  Matching in;
  int samples;
  int max_positives;
  const int32_t* drawn;  // [N, 2, samples], indices into the tickets of an image.
  const int32_t* matches;
  Deltas weights;
  int64_t* indices;
  int64_t* labels;
  int32_t* objects;
  Box* boxes;
  Box* target_boxes;
  Deltas* target_deltas;

  MASKWRIGHT_INLINE void item(int i) const {
    int image = i;
    const int slot = peel(image, samples);
    const int32_t* draws = drawn + int64_t{2} * image * samples;
    int positives = 0;
    for (int limit = max_positives; positives < limit;) {
      const int middle = (positives + limit) / 2;
      if (draws[middle] >= 0) {
        positives = middle + 1;
      } else {
        limit = middle;
      }
    }
    const bool positive = slot < positives;
    const int ticket = draws[positive ? slot : samples + slot - positives];
    const int candidate = ticket < 0 ? -1 : ticket % in.candidates;
    const Box box = candidate < 0 ? Box{0, 0, 0, 0} : in.boxes[image * in.boxes_stride + candidate];
    const int object = positive ? matches[int64_t{image} * in.candidates + candidate] : -1;
    const Box target = positive ? in.objects[image * in.slots + object] : box;
    indices[i] = candidate;
    labels[i] = positive ? in.labels[image * in.slots + object] : (candidate < 0 ? -1 : 0);
    objects[i] = object;
    boxes[i] = box;
    target_boxes[i] = target;
    target_deltas[i] = positive ? encode(box, target) : Deltas{0, 0, 0, 0};
  }

  [[nodiscard]] MASKWRIGHT_INLINE Deltas encode(const Box& from, const Box& to) const {
    return {weights.x * (to.x1 + to.width() / 2 - from.x1 - from.width() / 2) / from.width(),
            weights.y * (to.y1 + to.height() / 2 - from.y1 - from.height() / 2) / from.height(),
            weights.width * logf(to.width() / from.width()),
            weights.height * logf(to.height() / from.height())};
  }
};

/// Orders slots so that those in use come first, each kind in its own order.
struct PackSlots {
  int64_t count;
  const bool* valid;
  int rows_a_case;
  int64_t *slots, *rows;
  int32_t *used, *choice;

  MASKWRIGHT_INLINE void item(int i) const {
    int before = 0;
    int all = 0;
    const int words = static_cast<int>(count / 8);
    const auto set_in = [](uint64_t flags) {
      return static_cast<int>(flags * 0x0101010101010101U >> 56U);
    };
    for (int word = 0; word < words; ++word) {
      uint64_t flags = 0;
      const auto some = reinterpret_cast<const Pack<bool, 8>*>(valid)[word];
      memcpy(&flags, &some, sizeof flags);
      if (word == i / 8) before = all + set_in(flags & ((uint64_t{1} << i % 8 * 8) - 1));
      all += set_in(flags);
    }
    for (int j = 8 * words; j < count; ++j) {
      if (j == i) before = all;
      all += valid[j] ? 1 : 0;
    }
    rows[i] = valid[i] ? before : all + i - before;
    slots[rows[i]] = i;
    if (i > 0) return;
    *used = all;
    *choice = all > (rows_a_case + 1) / 2 ? (all - 1) / rows_a_case + 1 : 0;
  }
};

}  // namespace maskwright::kernels

#include <maskwright/data/masks/rle.h>
#include <maskwright/data/masks/runs.h>
#include <maskwright/tests/fuzz/target.h>

void maskwright::fuzz(std::string_view input) {
  Rle rle{.height = 8, .width = 16};
  if (!decompress_runs(input, rle.counts)) return;
  std::vector<uint32_t> again;
  expect(decompress_runs(compress_runs(rle.counts), again) && again == rle.counts);
  if (!runs_fill(rle.counts, rle.height, rle.width)) return;

  const Rle plain = bitmap_to_rle(rle_to_bitmap(rle));
  expect(runs_area(plain.counts) == runs_area(rle.counts));
  expect(runs_box(plain.counts, rle.height) == runs_box(rle.counts, rle.height));
  expect(runs_area(merge(rle, plain, MergeOp::kDifference).counts) == 0);
}

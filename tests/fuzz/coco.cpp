#include <maskwright/data/faults.h>
#include <maskwright/data/formats/coco.h>
#include <maskwright/data/masks/runs.h>
#include <maskwright/tests/fuzz/target.h>

void maskwright::fuzz(std::string_view input) {
  Faults faults(Faults::Mode::kGather);
  const Dataset dataset = read_coco(as_file(input, "coco.json"), "images", faults);
  for (const Object& object : dataset.objects) {
    expect(static_cast<size_t>(object.category) < dataset.classes.size());
    const Rle rle = dataset.rle_of(object);
    expect(runs_fill(rle.counts, rle.height, rle.width));
  }
}

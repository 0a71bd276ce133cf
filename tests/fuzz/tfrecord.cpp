#include <maskwright/data/masks/runs.h>
#include <maskwright/data/reading.h>
#include <maskwright/data/shards/read.h>
#include <maskwright/data/shards/tfrecord.h>
#include <maskwright/tests/fuzz/target.h>

// No mutation passes a CRC, so the input also serves as the payload of a sound record.
void maskwright::fuzz(std::string_view input) {
  Faults faults(Faults::Mode::kGather);
  const std::string shard = frame_record(input) + std::string(input);
  Dataset dataset = read_shards(as_file(shard, "a.tfrecord"), faults);
  check_images(dataset, faults);
  for (const Object& object : dataset.objects) {
    expect(static_cast<size_t>(object.category) < dataset.classes.size());
    const Rle rle = dataset.rle_of(object);
    expect(runs_fill(rle.counts, rle.height, rle.width));
  }
  for (const ImageRecord& image : dataset.images) (void)read_image(image);
}

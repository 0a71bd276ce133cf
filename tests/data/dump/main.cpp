// test-dump ANNOTATIONS [IMAGES OUT]: prints a COCO file as we read it, for tests that hold the
// reader against outside code. With IMAGES it checks the images and saves them, decoded, in OUT.
// test-dump SPEC.yaml OUT: saves the label maps of a UNet spec's training set in OUT.
#include <nlohmann/json.hpp>

#include <iostream>

#include <maskwright/data/formats/coco.h>
#include <maskwright/data/image/image.h>
#include <maskwright/data/image/output.h>
#include <maskwright/data/masks/runs.h>
#include <maskwright/data/reading.h>

namespace {

using namespace maskwright;
namespace fs = std::filesystem;

nlohmann::json describe(const Dataset& dataset) {
  nlohmann::json all;
  for (const Category& category : dataset.classes)
    all["classes"].push_back({category.id.text, category.name});
  for (const ImageRecord& image : dataset.images) {
    nlohmann::json objects = nlohmann::json::array();
    for (const Object& object : dataset.objects_of(image)) {
      const Box& box = object.box;
      objects.push_back({{"category", dataset.classes[object.category].id.text},
                         {"bbox", {box.x, box.y, box.width, box.height}},
                         {"area", object.area},
                         {"crowd", object.crowd},
                         {"counts", compress_runs(dataset.rle_of(object).counts)}});
    }
    all["images"].push_back(
        {{"id", image.id.text}, {"size", {image.height, image.width}}, {"objects", objects}});
  }
  return all;
}

Dataset read(const std::vector<fs::path>& arguments, Faults& faults) {
  if (arguments.size() == 1) return read_coco(arguments[0], {}, faults);
  const bool is_unet = arguments.size() == 2;
  Spec spec;
  if (is_unet) spec = load_spec(arguments[0]);
  if (!is_unet) spec.data.train = {.annotations = arguments[0], .images = arguments[1]};
  Dataset dataset = load_dataset(spec, spec.data.train, {}, faults);
  for (size_t i = 0; i < dataset.images.size(); ++i) {
    const ImageRecord& image = dataset.images[i];
    write_image(arguments.back() / fmt::format("{}.png", i),
                is_unet ? read_labels(dataset, image) : read_image(image), "test");
  }
  return dataset;
}

}  // namespace

int main(int argc, char** argv) {
  try {
    if (argc < 2) refuse("usage: test-dump ANNOTATIONS [IMAGES OUT] | SPEC OUT");
    Faults faults;
    std::cout << describe(read({argv + 1, argv + argc}, faults)).dump(1) << '\n';
    faults.log_warnings();
    return 0;
  } catch (const InputError& error) {
    log_line(LogLevel::kError, error.what());
    return 2;
  }
}

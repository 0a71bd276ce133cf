#include <memory>

#include <maskwright/cli/verbs.h>
#include <maskwright/data/shards/write.h>

namespace maskwright::cli {

void describe_dataset_convert(CLI::App& app) {
  const auto options = std::make_shared<ConvertOptions>();
  app.description("Writes a COCO data set as TFRecord shards.");
  app.add_option("-i,--images", options->images, "The folder of images")->required();
  app.add_option("-a,--annotations", options->annotations, "The COCO JSON file")->required();
  app.add_option("-o,--output", options->output, "The folder for the shards")->required();
  app.add_option("-t,--tag", options->tag, "Starts each shard's name; by default the JSON's stem");
  app.add_option("-s,--shards", options->shards, "How many; by default one for each 512 images")
      ->check(CLI::PositiveNumber);
  app.callback([options] { convert_to_shards(*options); });
}

}  // namespace maskwright::cli

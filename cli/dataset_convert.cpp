#include <memory>

#include <maskwright/cli/verbs.h>
#include <maskwright/data/convert/convert.h>
#include <maskwright/data/shards/write.h>

namespace maskwright::cli {

void describe_dataset_convert(CLI::App& app) {
  struct Flags : ConvertOptions {
    std::string format;
  };
  static const std::map<std::string, LabelOutput> kFormats{{"coco", LabelOutput::kCoco},
                                                           {"yolo", LabelOutput::kYolo},
                                                           {"labelme", LabelOutput::kLabelMe}};
  const auto flags = std::make_shared<Flags>();
  app.description("Writes a data set as TFRecord shards, or with --to in another label format.");
  app.add_option("-a,--annotations", flags->annotations,
                 "The labels: a file or a folder, in any format")
      ->required();
  app.add_option("-i,--images", flags->images,
                 "The folder of images, if it is not with the labels");
  app.add_option("-o,--output", flags->output, "The folder to write to")->required();
  CLI::Option* to = app.add_option("--to", flags->format, "The label format to write")
                        ->check(CLI::IsMember(kFormats));
  app.add_option("-t,--tag", flags->tag, "Starts each shard's name; by default the labels' stem")
      ->excludes(to);
  app.add_option("-s,--shards", flags->shards, "How many; by default one for each 512 images")
      ->check(CLI::PositiveNumber)
      ->excludes(to);
  app.callback([flags] {
    if (flags->format.empty()) {
      convert_to_shards(*flags);
    } else {
      convert_labels(flags->annotations, flags->images, flags->output, kFormats.at(flags->format));
    }
  });
}

}  // namespace maskwright::cli

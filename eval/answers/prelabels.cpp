#include <maskwright/core/log.h>
#include <maskwright/data/convert/write_plan.h>
#include <maskwright/data/formats/coco.h>
#include <maskwright/eval/answers/prelabels.h>

namespace maskwright::answers {
namespace {

constexpr const char* kAnnotations = "predicted labels";  // The kind of the COCO file's seal.

Plan plan_of(const SplitSets& sets, LabelOutput format) {
  Faults faults;
  return format == LabelOutput::kYolo ? plan_yolo(sets, faults) : plan_labelme(sets, faults);
}

/// These formats name a label file after its image's stem, and keep the image beside it.
ImageRecord as_linked(ImageRecord image, const Input& input) {
  image.name = input.unique_name.generic_string();
  image.bytes.file = input.file.string();
  return image;
}

}  // namespace

Prelabels::Prelabels(const InferenceOptions& options, const std::vector<Input>& inputs,
                     const Classes& classes, OutputGuard& guard, const Recognizer& is_unsealed)
    : place_(options.output / options.annotations),
      format_(options.annotation_format),
      dataset_{.classes = classes} {
  for (const Input& input : inputs) {
    if (input.video) {
      refuse(
          "{}: is a video, and labels name images; save the frames that you will correct, as with "
          "`ffmpeg -i VIDEO -vf fps=1 frame%04d.jpg`, and run on those",
          input.file.string());
    }
    if (input.pages > 0 && format_ != LabelOutput::kCoco) {
      refuse("{}: is a stack, whose pages only COCO files can name; take --annotations coco",
             input.file.string());
    }
  }
  if (format_ == LabelOutput::kCoco) {
    guard.check_derived(place_, sealed_as(kAnnotations, is_unsealed));
    return;
  }
  SplitSets sets{{Split::kAll, dataset_}};
  for (const Input& input : inputs) sets[Split::kAll].images.push_back(as_linked({}, input));
  check_plan(plan_of(sets, format_), place_, guard);
}

void Prelabels::add(Frame& frame, ImageRecord image) {
  dataset_.images.push_back(
      format_ == LabelOutput::kCoco ? std::move(image) : as_linked(std::move(image), *frame.input));
  annotations_.push_back(std::move(frame.annotations));
}

void Prelabels::finish() {
  SplitSets sets;
  sets[Split::kAll] = with_annotations(std::move(dataset_), annotations_);
  if (format_ == LabelOutput::kCoco) return write_coco(place_, sets[Split::kAll], kAnnotations);
  OutputGuard guard;
  write_plan(plan_of(sets, format_), place_, guard);
}

}  // namespace maskwright::answers

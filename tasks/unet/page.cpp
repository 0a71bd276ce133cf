#include <algorithm>

#include <maskwright/data/dataset.h>
#include <maskwright/runtime/draw.h>
#include <maskwright/tasks/unet/page.h>
#include <maskwright/tasks/unet/scenes.h>

namespace maskwright::report {
namespace {

Html tiles(const Evaluation& evaluation) {
  const auto figure = [&](const char* name) {
    return points(evaluation.figure(name).value_or(-1));
  };
  return tile("Mean IoU", figure("mean_iou"), "over all classes") +
         tile("Mean Dice", figure("mean_dice"), "over all classes") +
         tile("Foreground Dice", figure("foreground_dice"), "without the first class") +
         tile("Pixel accuracy", figure("pixel_accuracy"), "over all labelled pixels");
}

// The same colour that the pictures give the class.
Html class_name(const Dataset& dataset, int label) {
  const std::string& name = dataset.classes[label].name;
  if (label == 0 || dataset.classes.size() <= 2) return text(name);
  const cv::Vec3b color = class_color(label);
  return html(R"(<span style="color:#{:02x}{:02x}{:02x}">■</span> {})", color[0], color[1],
              color[2], name);
}

void add_classes(Page& page, const Subject& subject) {
  const Confusion& confusion = subject.evaluation.confusion;
  std::vector<std::pair<int, PixelFigures>> classes;
  double pixels = 0;
  for (int label = 0; label < confusion.classes; ++label) {
    const PixelFigures figures = confusion.figures(label);
    if (figures.iou >= 0) classes.emplace_back(label, figures);
    pixels += static_cast<double>(figures.pixels);
  }
  if (classes.empty()) return;
  std::ranges::stable_sort(classes, {}, [](const auto& one) { return one.second.iou; });
  std::vector<std::vector<Html>> rows;
  for (const auto& [label, figures] : classes) {
    rows.push_back({class_name(subject.dataset, label), meter(figures.iou, points(figures.iou)),
                    text(points(figures.dice)), text(points(figures.precision)),
                    text(points(figures.recall)),
                    html("{:.2f}%", 100 * static_cast<double>(figures.pixels) / pixels)});
  }
  page.sections += section(
      "Classes", "The weakest first. Every figure counts the pixels of all images together.",
      card("", table({"Class", "IoU", "Dice", "Precision", "Recall", "Share of pixels"}, rows)));

  const auto& [label, weakest] = classes.front();
  if (weakest.iou == 1 || weakest.pixels == 0) return;
  const bool shy = weakest.precision < 0 || weakest.recall < weakest.precision;
  page.findings.push_back(
      html("<b>The weakest class is {}</b>, with an IoU of {}. ",
           subject.dataset.classes[label].name, points(weakest.iou)) +
      (shy ? html("The model finds {}% of its pixels. Add examples, or raise its entry in "
                  "<code>model.unet.class_weights</code>.",
                  points(weakest.recall))
           : html(
                 "Of the pixels given this class, {}% belong to it. Look for unlabelled regions in "
                 "the worst images.",
                 points(weakest.precision))));
}

void add_confusion(Page& page, const Subject& subject) {
  const Confusion& confusion = subject.evaluation.confusion;
  PairCounts counts;
  std::vector<std::string> names;
  for (int truth = 0; truth < confusion.classes; ++truth) {
    names.push_back(subject.dataset.classes[truth].name);
    for (int predicted = 0; predicted < confusion.classes; ++predicted) {
      if (confusion.at(truth, predicted) > 0)
        counts[{truth, predicted}] = confusion.at(truth, predicted);
    }
  }
  if (counts.empty()) return;
  page.sections += section("Confusion", "Pixels by their true and their predicted class.",
                           confusion_cards(counts, names, "Pixels"));
}

std::vector<const LabelledImage*> worst_first(const Evaluation& evaluation) {
  std::vector<const LabelledImage*> images;
  for (const LabelledImage& image : evaluation.labelled) {
    if (image.mean_iou >= 0) images.push_back(&image);
  }
  std::ranges::stable_sort(images, {}, &LabelledImage::mean_iou);
  return images;
}

void add_images(Page& page, const Subject& subject) {
  constexpr size_t kMostPoints = 200;
  const std::vector<const LabelledImage*> images = worst_first(subject.evaluation);
  if (images.empty()) return;
  Series spread{"mean IoU"};
  const size_t shown = std::min(images.size(), kMostPoints);
  for (size_t i = 0; i < shown; ++i) {
    const size_t rank = shown > 1 ? i * (images.size() - 1) / (shown - 1) : 0;
    spread.points.push_back({static_cast<double>(rank + 1), 100 * images[rank]->mean_iou});
  }
  const Html figures =
      gallery("worst", std::min(subject.worst_images, images.size()),
              [&](size_t i) { return segmentation_scene(subject.dataset, *images[i]); });
  const Html chart = line_chart({spread}, {.x_label = "images, worst first", .y_max = 100});
  page.sections += section(
      "Worst images",
      "A few images far below the rest often have faults in their labels. Labels are filled, "
      "predictions outlined and mistakes striped. Click an image to see it at full size.",
      card("Mean IoU of each image", chart) + figures);
}

void add_doubts(Page& page, const Subject& subject) {
  const LabelReview& review = *subject.review;
  add_gap_finding(page, subject, "Mean IoU", review.found.confusion.mean(&PixelFigures::iou),
                  subject.evaluation.figure("mean_iou").value_or(-1));
  std::vector<const LabelledImage*> images = worst_first(review.found);
  std::erase_if(images, [](const LabelledImage* image) { return image->mean_iou == 1; });
  images.resize(std::min(images.size(), kMostDoubts));
  std::vector<std::vector<Html>> rows;
  for (const LabelledImage* image : images) {
    rows.push_back(
        {html("{}. <b>{}</b>", rows.size() + 1, review.dataset.images[image->image].name),
         meter(1 - image->mean_iou, points(1 - image->mean_iou))});
  }
  const Html figures =
      gallery("doubt", std::min(subject.worst_images, images.size()),
              [&](size_t i) { return segmentation_scene(review.dataset, *images[i]); });
  page.sections += doubts_section(review, {"Image", "Disagreement"}, rows, figures);
}

}  // namespace

Page segmentation_page(const Subject& subject) {
  Page page{.subtitle =
                fmt::format("UNet · {} · {}", counted(subject.evaluation.images, "image", "images"),
                            counted(std::ssize(subject.dataset.classes), "class", "classes")),
            .tiles = tiles(subject.evaluation)};
  add_classes(page, subject);
  add_history(page, subject.history,
              {{"mean_iou", "Mean IoU"}, {"foreground_dice", "Foreground Dice"}});
  add_confusion(page, subject);
  add_images(page, subject);
  if (subject.review != nullptr) add_doubts(page, subject);
  return page;
}

}  // namespace maskwright::report

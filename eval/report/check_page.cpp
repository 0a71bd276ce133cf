#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include <maskwright/data/check/objects.h>
#include <maskwright/data/reading.h>
#include <maskwright/data/task_data.h>
#include <maskwright/eval/report/check_page.h>
#include <maskwright/eval/report/viewer.h>
#include <maskwright/eval/task_scoring.h>

namespace maskwright::report {
namespace {

constexpr size_t kImages = 8;  // In each gallery.

struct Role {
  const char* name;
  const CheckedSet& set;
};

int64_t count_faults(const std::vector<Role>& roles, bool errors) {
  int64_t count = 0;
  for (const Role& role : roles) {
    for (const FaultGroup& group : role.set.faults)
      count += group.is_error == errors ? group.count : 0;
  }
  return count;
}

void add_faults(Page& page, const std::vector<Role>& roles) {
  Html cards;
  for (const Role& role : roles) {
    for (const FaultGroup& group : role.set.faults) {
      Html examples;
      for (const std::string& example : group.examples) examples += html("<li>{}</li>", example);
      cards += card(fmt::format("{} in {}: {} ({})", group.is_error ? "Error" : "Warning",
                                role.name, group.cause, grouped(group.count)),
                    html("<ol>{}</ol>", examples));
    }
  }
  if (cards.markup.empty()) return;
  page.sections += section("Faults", "By cause, with the first few of each.", cards);
}

void add_classes(Page& page, const Spec& spec, const std::vector<Role>& roles) {
  std::vector<std::vector<Html>> rows;
  for (const Category& category : roles.front().set.dataset.classes)
    rows.push_back({text(category.name)});
  if (rows.empty()) return;
  std::vector<std::string> heads{"Class"};
  for (const Role& role : roles) {
    heads.push_back(fmt::format("{} {}", role.name, task<TaskTraits>(spec).unit));
    heads.push_back(fmt::format("{} images", role.name));
    std::vector<ClassCount> counts = role.set.counts;
    counts.resize(rows.size());
    int64_t total = 0;
    for (const ClassCount& count : counts) total += count.amount;
    for (size_t k = 0; k < rows.size(); ++k) {
      rows[k].push_back(text(
          task<TaskData>(spec).describe_amount(counts[k].amount, std::max<int64_t>(total, 1))));
      rows[k].push_back(text(grouped(counts[k].images)));
    }
  }
  page.sections += section("Classes", "", card("", table(heads, rows)));
}

Scene labelled_scene(const Spec& spec, const Role& role, size_t image) {
  const ImageRecord& record = role.set.dataset.images[image];
  return {record.name, role.name, read_picture(record),
          task<TaskScoring>(spec).label_shapes(role.set.dataset, record)};
}

void add_faulty_images(Page& page, const Spec& spec, const std::vector<Role>& roles) {
  struct Faulty {
    const Role* role;
    int32_t image;
    std::vector<ObjectFault> faults;
  };
  std::vector<Faulty> images;
  if (count_faults(roles, false) == 0) return;
  for (const Role& role : roles) {
    std::map<int32_t, std::vector<ObjectFault>> by_image;
    for (const ObjectFault& fault : faulty_objects(role.set.dataset))
      by_image[fault.object->image].push_back(fault);
    for (auto& [image, faults] : by_image) images.push_back({&role, image, std::move(faults)});
  }
  if (images.empty()) return;
  std::ranges::stable_sort(images, std::greater(),
                           [](const Faulty& image) { return image.faults.size(); });
  const size_t shown = std::min(images.size(), kImages);
  const Html figures = gallery("faulty", shown, [&](size_t i) {
    Scene scene = labelled_scene(spec, *images[i].role, images[i].image);
    scene.note += " · " + counted(std::ssize(images[i].faults), "fault", "faults");
    for (Shape& shape : scene.shapes) shape.color.reset();  // Or a class might look like a fault.
    for (const ObjectFault& fault : images[i].faults) {
      // Its caption takes the place of the label's own.
      const auto own = std::ranges::find_if(scene.shapes, [&](const Shape& shape) {
        return shape.mark == Mark::kPlain && shape.box == fault.object->box;
      });
      Shape& shape =
          own != scene.shapes.end()
              ? *own
              : scene.shapes.emplace_back(Shape{.caption = "object", .box = fault.object->box});
      shape.mark = Mark::kWrong;
      shape.caption += fmt::format(": {}", fault.what);
    }
    return scene;
  });
  page.sections += section("Labels at fault",
                           fmt::format("{} of {} with such labels; those with the most come first.",
                                       shown, counted(std::ssize(images), "image", "images")),
                           figures);
}

// One image for each of the rarest classes, and then some from all over the set.
std::vector<size_t> choose_images(const CheckedSet& set) {
  const Dataset& dataset = set.dataset;
  std::vector<size_t> classes(set.counts.size());
  std::iota(classes.begin(), classes.end(), 0);
  std::ranges::stable_sort(classes, {}, [&](size_t k) { return set.counts[k].images; });
  std::set<size_t> chosen;
  for (size_t i = 0; i < classes.size() && chosen.size() < kImages / 2; ++i) {
    const auto object =
        std::ranges::find(dataset.objects, static_cast<int32_t>(classes[i]), &Object::category);
    if (object != dataset.objects.end()) chosen.insert(object->image);
  }
  for (size_t i = kImages; i > 0 && chosen.size() < kImages; --i)
    chosen.insert((i - 1) * dataset.images.size() / kImages);
  return {chosen.begin(), chosen.end()};
}

void add_images(Page& page, const Spec& spec, const Role& role) {
  if (role.set.dataset.images.empty()) return;
  const std::vector<size_t> images = choose_images(role.set);
  page.sections +=
      section("Labelled images", "As they were read. Click one to see it at full size.",
              gallery("image", images.size(),
                      [&](size_t i) { return labelled_scene(spec, role, images[i]); }));
}

}  // namespace

Page check_page(const Spec& spec, const DataCheck& check, const std::string& sizes,
                const cv::Mat& samples) {
  std::vector<Role> roles{{"train", check.train}};
  if (check.val) roles.push_back({"val", *check.val});
  Page page{.title = "Data check",
            .subtitle = std::filesystem::path(check.train.dataset.name).filename(),
            .kind = "check"};
  for (const Role& role : roles) {
    page.tiles += tile("Usable images", grouped(std::ssize(role.set.dataset.images)),
                       fmt::format("in {}", role.name));
  }
  page.tiles +=
      tile("Errors", grouped(count_faults(roles, true)), "stop training") +
      tile("Warnings", grouped(count_faults(roles, false)), "spoil a model or its scores");
  add_faults(page, roles);
  add_faulty_images(page, spec, roles);
  add_classes(page, spec, roles);
  if (!sizes.empty()) page.sections += section("Sizes", "", card("", html("<pre>{}</pre>", sizes)));
  add_images(page, spec, roles.front());
  if (samples.empty()) return page;
  page.sections +=
      section("Augmented samples", "What the model is given in training, with its targets.",
              gallery("samples", 1, [&](size_t) {
                return Scene{"Samples", "", samples};
              }));
  return page;
}

}  // namespace maskwright::report

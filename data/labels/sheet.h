#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include <maskwright/data/dataset.h>
#include <maskwright/data/faults.h>
#include <maskwright/data/labels/geometry.h>

// What all readers but COCO's give: the labels of each image by themselves, with classes by name.
namespace maskwright {

struct Sheet {
  std::string source;  // The label file, for messages.
  std::string image;   // The image's file, or where it should be.
  cv::Size size;       // Empty if neither the labels nor an image tell.
  std::vector<std::string> classes;
  std::vector<Object> objects;  // `category` indexes `classes`, and `outline` lies in `outlines`.
  OutlinePool outlines;
  std::string pixels;  // Where the image lies instead, if the labels held it.
};

struct Sheets {
  Classes listed;  // Classes that the labels list, used or not. Their ids may be empty.
  std::vector<Sheet> sheets;
};

/// The class of objects in formats that need not name one.
inline constexpr const char* kNamelessClass = "object";

struct ShapeLabel {
  std::string name;
  std::string group;  // Shapes of one name and group are parts of one object; empty for none.
  bool crowd = false;
};

/// Fills a Sheet shape by shape. Faults throw an InputError that names the file and the record.
class Drawing {
 public:
  /// A width or height that is not above 0 is taken from the image.
  Drawing(std::string source, std::string image, cv::Size2d stated, Faults& faults);

  /// Names the record that later messages are about, as in "shape 3".
  void at(const char* record, size_t number) {
    record_ = record;
    number_ = number;
  }
  [[noreturn]] void fail(const std::string& problem) const;

  /// Fails if it is not known.
  [[nodiscard]] cv::Size size() const;

  void polygon(const ShapeLabel& label, const Points& points);
  void mask(const ShapeLabel& label, Rle mask);

  /// An object that has no mask.
  void box(const ShapeLabel& label, const Box& box);

  /// A polygon if its ends meet; otherwise it has no area.
  void line(const ShapeLabel& label, const Points& points);

  /// Warns that a point, a skeleton or the like is left out.
  void skip(std::string_view kind) const;

  [[nodiscard]] Sheet finish();

 private:
  struct Parts {
    std::vector<std::vector<float>> polygons;
    std::vector<Rle> masks;
    int64_t points = 0;
  };

  [[nodiscard]] std::string place() const;
  [[nodiscard]] size_t object_for(const ShapeLabel& label);
  void check(const Points& points) const;

  Sheet sheet_;
  Faults& faults_;
  const char* record_ = nullptr;
  size_t number_ = 0;
  std::vector<Parts> parts_;
  std::map<std::string, int32_t> classes_;
  std::map<std::pair<int32_t, std::string>, size_t> groups_;
};

/// Calls `read(i)` on all cores. One that throws an InputError is reported and left out.
[[nodiscard]] std::vector<Sheet> read_sheets(
    size_t count, const std::function<std::optional<Sheet>(size_t)>& read, Faults& faults);

/// Warns of the `images` that no sheet is about.
void warn_of_unlabelled(const std::vector<std::string>& images, const std::vector<Sheet>& sheets,
                        Faults& faults);

}  // namespace maskwright

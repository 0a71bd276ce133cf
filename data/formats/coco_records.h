#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include <maskwright/data/dataset.h>
#include <maskwright/data/faults.h>
#include <maskwright/data/json/file.h>

// The records of a COCO file, each checked by itself. Faulty ones are reported and left out.
namespace maskwright {

/// What ties an annotation to the other lists, which may come later in the file.
struct AnnotationLinks {
  std::optional<Id> id;
  Id image;
  Id category;
  size_t index = 0;  // In the list of annotations.

  /// "annotation 8812", for messages.
  [[nodiscard]] std::string name() const;
};

/// The annotations of one piece of the file; outlines point into the piece's own pool.
struct AnnotationPiece {
  std::vector<Object> objects;
  std::vector<AnnotationLinks> links;
  OutlinePool outlines;

  void shrink_to_fit() {
    objects.shrink_to_fit();
    links.shrink_to_fit();
    outlines.shrink_to_fit();
  }
};

struct CocoRecordReader {
  std::string file;
  Faults& faults;
  std::span<const std::string> attributes;

  void read_image(std::vector<ImageRecord>& images, Json record, size_t index) const;
  void read_category(Classes& classes, Json record, size_t index) const;
  void read_annotation(AnnotationPiece& piece, Json record, size_t index) const;
};

}  // namespace maskwright

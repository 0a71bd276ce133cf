#include <maskwright/eval/results.h>
#include <maskwright/tests/fuzz/target.h>

void maskwright::fuzz(std::string_view input) {
  static const auto truth = as_file(R"({
    "images": [{"id": 1, "file_name": "a.png", "height": 8, "width": 16}],
    "categories": [{"id": 1, "name": "a"}, {"id": 3, "name": "b"}],
    "annotations": [{"image_id": 1, "category_id": 1, "segmentation": [[1, 1, 9, 1, 5, 7]]}]})",
                                    "truth.json");
  (void)score_files(truth, as_file(input, "results.json"));
}

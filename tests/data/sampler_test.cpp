#include <set>

#include <maskwright/data/image/image.h>
#include <maskwright/data/loading/sampler.h>
#include <maskwright/data/reading.h>
#include <maskwright/tests/support/catch.h>

namespace maskwright {
namespace {

Dataset with_sizes(const std::vector<std::pair<cv::Size, int>>& groups) {
  Dataset dataset;
  for (const auto& [size, count] : groups) {
    dataset.images.insert(dataset.images.end(), count,
                          {.height = size.height, .width = size.width});
  }
  return dataset;
}

std::vector<double> visits_per_pass(const Sampler& sampler, size_t images, int passes,
                                    int batch_size) {
  std::vector<double> visits(images);
  for (int64_t batch = 0; batch < sampler.epoch_size() * passes / batch_size; ++batch) {
    for (const int image : sampler.draw(batch).images) visits[image] += 1.0 / passes;
  }
  return visits;
}

const Spec kCocoSized{.data = {.image_size = {{832, 1344}}}};

TEST_CASE("buckets pad less, hold their images and favour none") {
  const Dataset dataset = with_sizes(
      {{{640, 480}, 60}, {{480, 640}, 25}, {{640, 427}, 30}, {{500, 500}, 9}, {{900, 200}, 1}});
  const Sampler sampler(kCocoSized, dataset, 4, true);
  CHECK(sampler.canvases() == std::vector<cv::Size>{{1344, 832}, {1120, 832}, {640, 832}});
  CHECK(sampler.draw(sampler.first_largest_batch()).bucket->canvas == cv::Size(1344, 832));
  for (int batch = 0; batch < 100; ++batch) {
    const Sampler::Draw draw = sampler.draw(batch);
    for (const int image : draw.images) {
      const cv::Rect area =
          fit_image(dataset.images[image].size(), {1344, 832}, Fit::kPadCorner).area;
      REQUIRE((area & cv::Rect({}, draw.bucket->canvas)) == area);
    }
  }
  for (const double visits : visits_per_pass(sampler, 125, 40, 4)) REQUIRE(visits == Approx(1));
}

TEST_CASE("without buckets there is one canvas, and each pass has its own order") {
  Spec spec = kCocoSized;
  spec.data.aspect_buckets = false;
  const Sampler sampler(spec, with_sizes({{{640, 480}, 10}, {{480, 640}, 10}}), 20, true);
  CHECK(sampler.canvases() == std::vector<cv::Size>{{1344, 832}});
  const std::vector<int> first = sampler.draw(0).images;
  CHECK(std::set(first.begin(), first.end()).size() == 20);
  CHECK(first != sampler.draw(1).images);
}

TEST_CASE("images of rare classes and images of many tiles come more often") {
  Dataset dataset = with_sizes({{{64, 64}, 19}, {{192, 128}, 1}});
  dataset.classes.resize(2);
  for (int i = 0; i < 20; ++i)
    dataset.objects.push_back({.box = {0, 0, 9, 9}, .image = i, .category = i == 0 ? 1 : 0});
  Faults faults;
  finish_objects(dataset, faults);
  const Spec spec{
      .data = {.image_size = {{64, 64}}, .tiles = {.enabled = true}, .repeat_threshold = 0.3}};
  const std::vector<double> visits = visits_per_pass(Sampler(spec, dataset, 2, true), 20, 400, 2);
  CHECK(visits[0] / visits[1] == Approx(std::sqrt(0.3 * 20)).epsilon(0.05));
  CHECK(visits[19] / visits[1] == Approx(6).epsilon(0.05));
}

}  // namespace
}  // namespace maskwright

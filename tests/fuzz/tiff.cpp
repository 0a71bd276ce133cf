#include <maskwright/data/image/pixels.h>
#include <maskwright/tests/fuzz/target.h>

void maskwright::fuzz(std::string_view input) {
  constexpr int64_t kMostSamples = 1 << 20;  // Larger ones only take longer.
  if (!is_tiff(input)) return;
  for (const int page : {0, 2}) {
    const ImageInfo info = probe_image(input, "a.tif", page);
    if (int64_t{info.stored.area()} * info.channels > kMostSamples) return;
    const StoredImage image = decode_stored(input, "a.tif", {.page = page});
    expect(image.samples.size() == info.upright());
    expect(expanded(image).samples.channels() == info.channels);
    expect(picture_of(image).depth() == CV_8U);
    const Spec spec{.data = {.pixel_range = {{{-5, 5000}}}, .channels = {0}}};
    expect(cv::checkRange(to_pixels(image, spec, "a.tif")));
  }
}

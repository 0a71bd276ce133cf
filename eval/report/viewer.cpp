#include <opencv2/imgproc.hpp>
#include <openssl/evp.h>

#include <algorithm>
#include <array>
#include <cmath>

#include <maskwright/core/error.h>
#include <maskwright/core/threads.h>
#include <maskwright/data/image/image.h>
#include <maskwright/data/masks/runs.h>
#include <maskwright/eval/report/viewer.h>

namespace maskwright::report {
namespace {

constexpr size_t kMostImageBytes = 1'000'000;
constexpr int kLongestJpegSide = 65'000;
constexpr int kFullSide = 900;  // At full size, a smaller image is enlarged by a whole factor.
constexpr size_t kMostPoints = 6000;  // Of one path.
constexpr size_t kMostExactPoints = 150;
constexpr size_t kMostCaptions = 24;  // With more, captions start switched off.
constexpr double kSmallShare = 0.1;   // Of the image's side. Such objects' captions need full size.

// By Layer, and by Mark.
constexpr std::array kLayerNames{"label", "prediction"};
constexpr std::array kMarkNames{"plain", "missed", "wrong", "ranked"};

const char* name_of(Layer layer) { return kLayerNames[static_cast<size_t>(layer)]; }
const char* name_of(Mark mark) { return kMarkNames[static_cast<size_t>(mark)]; }

Html base64(std::string_view bytes) {
  std::string encoded(4 * ((bytes.size() + 2) / 3) + 1, '\0');
  encoded.resize(EVP_EncodeBlock(reinterpret_cast<unsigned char*>(encoded.data()),
                                 reinterpret_cast<const unsigned char*>(bytes.data()),
                                 static_cast<int>(bytes.size())));
  return {encoded};
}

struct Jpeg {
  std::string bytes;
  double scale = 1;
};

// To keep the page small it gives up quality first, and then pixels.
Jpeg compress(const cv::Mat& image) {
  const int side = std::max(image.cols, image.rows);
  Jpeg jpeg{.scale = std::min(1.0, static_cast<double>(kLongestJpegSide) / side)};
  for (int quality = image.total() < 4'000'000 ? 85 : 55;; quality = 55) {
    cv::Mat stored;
    const cv::Size size(cvCeil(image.cols * jpeg.scale), cvCeil(image.rows * jpeg.scale));
    cv::resize(image, stored, size, 0, 0, cv::INTER_AREA);
    jpeg.bytes = encode_image(stored, ".jpg", quality);
    if (jpeg.bytes.size() <= kMostImageBytes) return jpeg;
    if (quality == 55)
      jpeg.scale *= 0.9 * std::sqrt(kMostImageBytes / static_cast<double>(jpeg.bytes.size()));
  }
}

// A box that lies outside the image shows at the nearest edge.
cv::Rect2d on_image(const Box& box, cv::Size size) {
  const auto x = [&](double at) { return std::clamp<double>(at, 0, size.width); };
  const auto y = [&](double at) { return std::clamp<double>(at, 0, size.height); };
  const double width = std::max(x(box.x + box.width) - x(box.x), 1.0);
  const double height = std::max(y(box.y + box.height) - y(box.y), 1.0);
  return {std::min(x(box.x), size.width - width), std::min(y(box.y), size.height - height), width,
          height};
}

Html color_style(const Shape& shape) {
  if (!shape.color || shape.mark != Mark::kPlain) return {};
  const cv::Vec3b& color = *shape.color;
  return html("color:#{:02x}{:02x}{:02x}", color[0], color[1], color[2]);
}

// Regions that are marked get these, as any flat colour may also be a class's.
Html stripes(const std::string& id, cv::Size size) {
  const double period = std::max(size.width, size.height) / 90.0;
  Html patterns;
  for (const auto& [mark, ground] : {std::pair{Mark::kMissed, "#000"}, {Mark::kWrong, "#fff"}}) {
    patterns += html(
        R"svg(<pattern id="{0}-{1}" width="{2:.3f}" height="{2:.3f}" patternUnits="userSpaceOnUse" )svg"
        R"svg(patternTransform="rotate({4})"><path d="M0 0H{2:.3f}V{2:.3f}H0" fill="{3}"/>)svg"
        R"svg(<path d="M0 0H{2:.3f}V{5:.3f}H0" style="fill:var(--{1})"/></pattern>)svg",
        id, name_of(mark), period, ground, mark == Mark::kMissed ? 45 : -45, 0.7 * period);
  }
  return patterns;
}

Html draw_shape(const Shape& shape, const std::string& id, cv::Size size) {
  const bool marked = shape.mark != Mark::kPlain;
  Html drawn = html("<title>{}</title>", shape.caption);
  if (!shape.outline.markup.empty()) {
    const Html fill = marked && !shape.box
                          ? html(R"svg( style="fill:url(#{}-{})")svg", id, name_of(shape.mark))
                          : Html{};
    drawn += html(R"(<path d="{}"{}/>)", shape.outline, fill);
  }
  if (shape.box && (marked || shape.boxed || shape.outline.markup.empty())) {
    const cv::Rect2d box = on_image(*shape.box, size);
    drawn += html(R"(<rect x="{:.1f}" y="{:.1f}" width="{:.1f}" height="{:.1f}"/>)", box.x, box.y,
                  box.width, box.height);
  }
  return html(R"(<g class="{} {}{}" style="{}">{}</g>)", name_of(shape.layer), name_of(shape.mark),
              shape.box ? "" : " region", color_style(shape), drawn);
}

// Text of the page, so that it keeps its size at any zoom. A prediction's stands over its box and a
// label's under it, or inside where the image ends.
Html draw_caption(const Shape& shape, cv::Size size) {
  constexpr double kEdge = 0.05;
  const cv::Rect2d box = on_image(*shape.box, size);
  const bool ranked = shape.mark == Mark::kRanked;
  const bool at_top = shape.layer == Layer::kPrediction;
  const double y = ranked ? box.y + box.height / 2 : at_top ? box.y : box.br().y;
  const bool above = at_top ? y > kEdge * size.height : y > (1 - kEdge) * size.height;
  const bool from_left = box.x < 0.6 * size.width;
  const bool small = std::sqrt(box.area()) < kSmallShare * std::max(size.width, size.height);
  const bool white = shape.color && shape.mark == Mark::kPlain;  // A class's colour may be dark.
  return html(R"(<span class="{} {}{}{}" style="{}:{:.2f}%;top:{:.2f}%;{}">{}</span>)",
              name_of(shape.layer), name_of(shape.mark), above ? " above" : "",
              small && !ranked ? " small" : "", from_left ? "left" : "right",
              100 * (from_left ? box.x : size.width - box.br().x) / size.width,
              100 * y / size.height, white ? "color:#fff" : "", shape.caption);
}

Html switches(const Scene& scene, const std::string& id) {
  const auto one = [&](const char* name, const char* label, bool on) {
    return html(R"(<label><input type="checkbox" id="{0}-{1}" name="{1}"{2}>{3}</label>)", id, name,
                on ? " checked" : "", label);
  };
  const size_t captions =
      std::ranges::count_if(scene.shapes, [](const Shape& shape) { return shape.box.has_value(); });
  const bool marked = std::ranges::any_of(
      scene.shapes, [](const Shape& shape) { return shape.mark != Mark::kPlain; });
  Html all;
  if (scene.predicted || !scene.shapes.empty()) all += one("labels", "Labels", true);
  if (scene.predicted) all += one("predictions", "Predictions", true);
  if (captions > 0) all += one("captions", "Captions", captions <= kMostCaptions);
  if (marked) all += one("mistakes", "Only mistakes", false);
  return html(R"(<div class="switches">{}{}</div>)", all, one("full", "Full size", false));
}

// Names the colours that are in use.
Html legend(const Scene& scene) {
  std::vector<std::string_view> names;
  Html keys;
  for (const Shape& shape : scene.shapes) {
    if (shape.mark == Mark::kRanked || (shape.mark == Mark::kPlain && shape.color)) continue;
    const char* name = shape.mark == Mark::kPlain ? name_of(shape.layer) : name_of(shape.mark);
    if (std::ranges::count(names, name) > 0) continue;
    names.emplace_back(name);
    keys += html(R"(<span><i class="{0}"></i>{0}</span>)", name);
  }
  return html(R"(<div class="legend">{}</div>)", keys);
}

Html viewer(Scene scene, const std::string& id) {
  const cv::Size size = scene.image.size();
  std::ranges::stable_sort(scene.shapes, {},
                           [](const Shape& shape) { return std::pair(shape.mark, shape.layer); });
  Html shapes = stripes(id, size);
  Html captions;
  for (const Shape& shape : scene.shapes) {
    shapes += draw_shape(shape, id, size);
    if (shape.box) captions += draw_caption(shape, size);
  }
  const Jpeg jpeg = compress(scene.image);
  std::string note = fmt::format("{}{}{} × {} pixels", scene.note, scene.note.empty() ? "" : " · ",
                                 size.width, size.height);
  if (jpeg.scale < 1) note += fmt::format(", stored at {:.0f}%", 100 * jpeg.scale);
  const int zoom = std::max(1, kFullSide / std::max(size.width, size.height));
  const Html stage =
      html(R"(<label class="stage" for="{0}-full" style="--full:{1}px;--aspect:{2:.4f}">)"
           R"(<img alt="{3}" width="{4}" height="{5}" src="data:image/jpeg;base64,{6}">)"
           R"(<svg viewBox="0 0 {4} {5}" preserveAspectRatio="none">{7}</svg>{8}</label>)",
           id, zoom * size.width, size.aspectRatio(), scene.name, size.width, size.height,
           base64(jpeg.bytes), shapes, captions);
  return html(R"(<figure class="card viewer"><figcaption><b>{}</b><small>{}</small></figcaption>)"
              "{}{}<div class=\"frame\">{}</div></figure>\n",
              scene.name, note, switches(scene, id), legend(scene), stage);
}

}  // namespace

Html trace(const cv::Mat& bitmap, cv::Point corner) {
  // Contours join the centres of pixels. Those of a bitmap twice the size round to their edges,
  // which matters only where an image is small enough to be shown enlarged.
  const int factor = std::max(bitmap.cols, bitmap.rows) <= kFullSide ? 2 : 1;
  cv::Mat traced;
  cv::resize(bitmap, traced, {}, factor, factor, cv::INTER_NEAREST);
  std::vector<std::vector<cv::Point>> contours;
  cv::findContours(traced, contours, cv::RETR_LIST, cv::CHAIN_APPROX_SIMPLE);
  std::ranges::stable_sort(contours, std::greater(), [](const auto& one) { return one.size(); });
  Html path;
  size_t points = 0;
  for (std::vector<cv::Point>& contour : contours) {
    if (points > kMostPoints) break;
    for (cv::Point& p : contour)
      p = corner + cv::Point((p.x + factor - 1) / factor, (p.y + factor - 1) / factor);
    contour.erase(std::unique(contour.begin(), contour.end()), contour.end());
    if (contour.size() > kMostExactPoints)
      cv::approxPolyDP(std::vector(contour), contour, 0.9, true);
    points += contour.size();
    path += html("M{} {}", contour[0].x, contour[0].y);
    for (size_t i = 1; i < contour.size(); ++i) {
      const cv::Point step = contour[i] - contour[i - 1];
      path += step.y == 0   ? html("h{}", step.x)
              : step.x == 0 ? html("v{}", step.y)
                            : html("l{} {}", step.x, step.y);
    }
    path += html("z");
  }
  return path;
}

Html trace(const Rle& mask) {
  const Box box = runs_box(mask.counts, mask.height);
  const cv::Rect window(cv::Rect2d(box.x, box.y, box.width, box.height));
  return window.empty() ? Html{} : trace(rle_to_bitmap(mask, window), window.tl());
}

Html gallery(std::string_view id, size_t count, const std::function<Scene(size_t)>& scene) {
  std::vector<Html> figures(count);
  parallel_for(count, [&](size_t i) {
    try {
      figures[i] = viewer(scene(i), fmt::format("{}{}", id, i));
    } catch (const InputError& error) {
      figures[i] = card("Cannot show this image", text(error.what()));
    }
  });
  Html all;
  for (const Html& figure : figures) all += figure;
  return grid(all);
}

}  // namespace maskwright::report

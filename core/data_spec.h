#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

// An empty std::optional is `auto` in a spec: training chooses it and saves the choice.
namespace maskwright {

struct DataSource {
  std::filesystem::path annotations;  // COCO JSON. Beside `shards` it is the truth to score with.
  std::filesystem::path images;
  std::filesystem::path shards;                    // A glob of TFRecord files, or their folder.
  std::filesystem::path masks;                     // UNet: a folder, paired with `images` by name.
  std::vector<std::filesystem::path> image_lists;  // UNet: files with one path a line.
  std::vector<std::filesystem::path> mask_lists;
};

/// Whether a spec's `data.val` or `data.test` names anything.
[[nodiscard]] bool is_given(const DataSource& source);

/// What something was made from, and no output may therefore replace.
struct Origins {
  std::vector<std::filesystem::path> files;
  std::vector<DataSource> data;
};

struct AugmentSpec {
  double horizontal_flip = 0.5;  // A probability.
  double vertical_flip = 0;
  // The range of a random factor on the size that fits; what then overhangs is cropped at random.
  std::optional<std::array<double, 2>> scale;
  std::optional<double> color_jitter;  // Largest change of brightness, contrast and saturation.
  double brightness = 0;               // Largest shift, as a share of the pixel range.
  std::optional<double> copy_paste;    // Probability of pasting in another image's objects.
  double rotation = 0;                 // Largest angle in degrees.
  double crop = 0;                     // UNet: probability of cropping and resizing back.
  double crop_ratio = 0.1;             // UNet: each edge moves in by up to this share.
  std::optional<double>
      quarter_turn;              // Mask R-CNN: probability of a turn by 90, 180 or 270 degrees.
  std::optional<double> mosaic;  // Mask R-CNN: probability of joining crops of four images.
  std::optional<double> hue;     // Largest turn of the colours, as a share of the circle.
  std::optional<double> blur;    // Largest deviation in pixels, for half of the samples.
  std::optional<double> noise;   // The same as a share of the pixel range.
};

struct TileSpec {
  bool enabled = false;   // Cut images into tiles of image_size instead of shrinking them.
  double scale = 1;       // Applied to an image before it is cut.
  double overlap = 0.25;  // The share of a tile that its neighbour repeats at inference.
};

/// One pixel value of a UNet mask.
struct MaskClass {
  std::string name;
  int value = 0;
  std::string maps_to;  // The name of the class that it merges into; empty keeps it.
  std::optional<std::array<int, 3>> color;  // RGB, for colour masks.
};

enum class Interpolation { kBilinear, kNearest, kBicubic, kArea };
enum class Fit { kStretch, kPadCenter, kPadCorner };

struct DataSpec {
  DataSource train;
  DataSource val;
  DataSource test;                               // Images for TAO's `unet inference`.
  std::optional<std::array<int, 2>> image_size;  // Height, width.
  AugmentSpec augment;
  TileSpec tiles;
  bool aspect_buckets = true;  // Batch images of like shape and pad them less.
  bool skip_crowd = false;     // Drop crowd regions instead of ignoring what they cover.
  // Images of classes seen in a smaller share of the images than this are repeated. 0 is off.
  std::optional<double> repeat_threshold;
  int workers = 0;  // Loader threads; 0 follows the cores.
  Interpolation interpolation = Interpolation::kBilinear;

  Fit fit = Fit::kStretch;         // UNet only: Mask R-CNN always pads right and below.
  std::vector<MaskClass> classes;  // UNet: empty takes the classes from the masks.
  int ignore_value = 255;          // UNet: the mask value that counts for nothing.
  bool skip_missing = false;       // UNet: drop listed pairs that lack a file.

  std::vector<DataSource> more_train;  // Joined to `train`, by class name.
  double split = 0;                    // Without `val`: the share of the images that is held out.
  std::optional<int64_t> split_seed;
  std::vector<std::string> held_out;  // Without `val`: the images that are held out, by name.

  // The samples that are black and white: one pair, or one for each channel. With a range, pixels
  // are floats. An empty list is for a model of 8-bit images.
  std::optional<std::vector<std::array<double, 2>>> pixel_range;
  std::vector<int> channels;            // Which of a file's to take, from 0; empty takes all.
  std::vector<double> no_data;          // Samples that are no measurement, besides a TIFF's own.
  bool pages_as_channels = false;       // A TIFF's pages are one image's channels, and not images.
  std::optional<double> trained_scale;  // How images were resized in training, which sets it.

  // Mask R-CNN: numbers that annotations carry, by name, for a head of your own to learn.
  std::vector<std::string> attributes;
};

}  // namespace maskwright

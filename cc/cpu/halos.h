// Cutting a convolution's positions into tiles, and copying what each tile's windows read.
//
// That copy, the halo, has its padding written out and its channels innermost. Every tap of every
// position is then one load at a known distance.
#pragma once

#include <cstdint>

#include "samebits/kernels/convolution.h"

namespace samebits::cpu {

// Tiles are runs of positions in row-major order: some along one axis, and all of the later ones.
class Halos {
 public:
  Halos(const Patches& windows, int64_t most_pixels, int64_t most_positions);

  // Zero if none fits.
  int64_t tiles() const { return tiles_; }

  // Of the largest tile.
  int64_t positions() const { return count_ * inner_; }
  int64_t pixels() const { return pixels_; }

  int64_t tile_of(int64_t position) const;
  Range positions_of(int64_t tile) const;

  // What a tile reads, with a position for each pixel.
  Patches halo_of(int64_t tile) const;

  // Where each position's window starts in a halo whose pixels are `pitch` apart, and where each
  // tap lies from there.
  void fill_tables(int64_t pitch, int64_t* starts, int64_t* steps) const;

 private:
  int64_t positions_along(int axis) const;
  int64_t extent(int axis, int64_t positions) const;

  Patches windows_;
  int axis_ = 0;       // That is cut.
  int64_t count_ = 0;  // Along it.
  int64_t cuts_ = 0;
  int64_t inner_ = 1;
  int64_t tiles_ = 0;
  int64_t pixels_ = 0;
};

}  // namespace samebits::cpu

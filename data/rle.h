#pragma once

#include <maskwright/data/masks/rle.h>

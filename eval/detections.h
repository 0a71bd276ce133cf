#pragma once

#include <maskwright/runtime/detections.h>

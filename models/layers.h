#pragma once

// The commonest layers that hold weights; models/layers/ has more. A network made of them and of
// the blocks in blocks.h trains on the fast path, prunes and exports. A layer's width is its
// tensors' shape and nothing else, so loading a pruned checkpoint narrows a network.

#include <maskwright/models/layers/batch_norm.h>
#include <maskwright/models/layers/conv.h>
#include <maskwright/models/layers/linear.h>

#pragma once

#include <maskwright/core/ops/kernels/batch_norm.h>
#include <maskwright/core/ops/kernels/convolution.h>
#include <maskwright/core/ops/kernels/losses.h>
#include <maskwright/core/ops/kernels/mask_targets.h>
#include <maskwright/core/ops/kernels/optimizer.h>
#include <maskwright/core/ops/kernels/own_logits.h>
#include <maskwright/core/ops/kernels/proposals.h>
#include <maskwright/core/ops/kernels/resample.h>
#include <maskwright/core/ops/kernels/roi_align.h>
#include <maskwright/core/ops/kernels/sampling.h>

/// Every kernel that runs on a skeleton.
// clang-format off
#define MASKWRIGHT_KERNELS(X) \
  X(MakeAnchors) X(DecodeBoxes) X(GatherBoxes) X(FindBestIou) X(MatchBoxes) X(FillSamples) \
  X(MaskTargets) X(BoxWindows) X(AnchorWindows) X(PoolWindows<1>) X(PoolWindows<kLanes>) \
  X(FoldWeights) X(UnfoldGradient) X(FinishConvolution) X(RectifyGradient) X(SumMoments) \
  X(FinishMoments) X(ApplyNorm) X(SumNormGradient) X(ApplyNormGradient) X(NormalizePixels) \
  X(SpaceToDepth) X(MaxPool) X(MaxPoolBackward) X(Upsample) X(SumSquares) X(PlanStep) \
  X(UpdateWeights) X(GuardStatistics) X(MirrorWeights) X(RoundToInt8) X(CoarsenGradient) \
  X(Several<FoldWeights>) X(Several<MirrorWeights>) X(Several<UnfoldGradient>) X(PackSlots) \
  X(DropScores) \
  X(PoolWindowsTwice) X(PoolWindows<8 * kLanes>) X(AnchorLosses) X(BoxLosses) X(BinaryLosses) \
  X(SpreadPredictions) X(OwnLogits) X(OwnLogitsBackward)
// clang-format on

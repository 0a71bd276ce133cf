#pragma once

// scripts/importer reads these tables too, so each stays one raw string.
namespace maskwright {

/// A pattern for torchvision's name of a layer, and our name, in which {1} is the first group and
/// {1+2} that number plus 2. The first line that matches counts. Files from before torchvision 0.13
/// lack a convolution's last number, and name the heads otherwise.
inline constexpr const char* kTorchvisionLayers = R"table(
backbone\.body\.conv1                               backbone.stem
backbone\.body\.bn1                                 backbone.stem.norm
backbone\.body\.layer(\d)\.(\d+)\.conv(\d)          backbone.stage{1}.{2}.conv{3}
backbone\.body\.layer(\d)\.(\d+)\.bn(\d)            backbone.stage{1}.{2}.conv{3}.norm
backbone\.body\.layer(\d)\.(\d+)\.downsample\.0     backbone.stage{1}.{2}.shortcut
backbone\.body\.layer(\d)\.(\d+)\.downsample\.1     backbone.stage{1}.{2}.shortcut.norm
backbone\.fpn\.inner_blocks\.(\d)(?:\.0)?           fpn.lateral{1+2}
backbone\.fpn\.inner_blocks\.(\d)\.1                fpn.lateral{1+2}.norm
backbone\.fpn\.layer_blocks\.(\d)(?:\.0)?           fpn.output{1+2}
backbone\.fpn\.layer_blocks\.(\d)\.1                fpn.output{1+2}.norm
rpn\.head\.conv                                     rpn.conv0
rpn\.head\.conv\.(\d+)\.0                           rpn.conv{1}
rpn\.head\.cls_logits                               rpn.objectness
rpn\.head\.bbox_pred                                rpn.deltas
roi_heads\.box_head\.fc([67])                       box_head.fc{1-6}
roi_heads\.box_head\.(\d+)\.0                       box_head.conv{1}
roi_heads\.box_head\.(\d+)\.1                       box_head.conv{1}.norm
roi_heads\.box_head\.5                              box_head.fc0
roi_heads\.box_predictor\.cls_score                 box_head.classes
roi_heads\.box_predictor\.bbox_pred                 box_head.deltas
roi_heads\.mask_head\.mask_fcn(\d+)                 mask_head.conv{1-1}
roi_heads\.mask_head\.(\d+)\.0                      mask_head.conv{1}
roi_heads\.mask_head\.(\d+)\.1                      mask_head.conv{1}.norm
roi_heads\.mask_predictor\.conv5_mask               mask_head.upsample
roi_heads\.mask_predictor\.mask_fcn_logits          mask_head.logits
)table";

/// COCO's classes by their ids from 1, which are torchvision's labels. Ten ids are not used.
inline constexpr const char* kCocoClasses = R"table(
person,bicycle,car,motorcycle,airplane,bus,train,truck,boat,traffic light,fire hydrant,,stop sign,
parking meter,bench,bird,cat,dog,horse,sheep,cow,elephant,bear,zebra,giraffe,,backpack,umbrella,,,
handbag,tie,suitcase,frisbee,skis,snowboard,sports ball,kite,baseball bat,baseball glove,skateboard,
surfboard,tennis racket,bottle,,wine glass,cup,fork,knife,spoon,bowl,banana,apple,sandwich,orange,
broccoli,carrot,hot dog,pizza,donut,cake,chair,couch,potted plant,bed,,dining table,,,toilet,,tv,
laptop,mouse,remote,keyboard,cell phone,microwave,oven,toaster,sink,refrigerator,,book,clock,vase,
scissors,teddy bear,hair drier,toothbrush
)table";

}  // namespace maskwright

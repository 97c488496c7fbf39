"""Labelling tools' files (LabelMe, COCO, Pascal VOC and YOLO) as labels, kinds of defect and masks."""

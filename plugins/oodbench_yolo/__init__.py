"""YOLOv8 as a locator, through ultralytics, which is under the AGPL and therefore an extra."""

import oodbench


@oodbench.hookimpl
def oodbench_locators() -> dict[str, str]:
    return {"yolo": "oodbench_yolo.locator:Yolo"}

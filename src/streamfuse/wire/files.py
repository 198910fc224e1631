"""Reports, known truths and source features from files."""

import logging
import time
from pathlib import Path

import numpy as np

from streamfuse.engine.records import Features, Reports
from streamfuse.wire.decode import Decoder

log = logging.getLogger(__name__)


class FileReader:
    def __init__(self, decoder: Decoder) -> None:
        self._decoder = decoder

    def reports(self, path: Path, truths: bool = False) -> Reports:
        decoded = self._decoder.reports(path.read_bytes().splitlines(), time.time(), truths=truths)
        for row, _, detail in decoded.rejections:
            log.warning("%s line %d: %s", path, row + 1, detail)
        return decoded.take(np.argsort(decoded.reports.time, kind="stable")).reports

    def truths(self, path: Path) -> Reports:
        return self.reports(path, truths=True)

    def features(self, path: Path) -> dict[str, Features]:
        return dict(self._decoder.features(path.read_bytes().splitlines())[0])

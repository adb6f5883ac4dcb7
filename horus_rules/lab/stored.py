"""The base of what the lab writes as JSON and reads again."""

from pydantic import ConfigDict

from horus_rules.diagnose.frozen import Frozen


class Record(Frozen):
    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

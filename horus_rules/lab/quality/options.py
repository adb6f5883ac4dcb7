"""The [quality] table of a pilot file."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from horus_rules.toml_files import Count, LocalPath, Share, Table

FEWEST_PROMPTS, FEWEST_LONG_PROMPTS = 8, 2  # with fewer, a check can fail but cannot pass
MARGINS = {"perplexity_margin", "kl_margin", "max_drift", "accuracy_margin"}

_CountOrNone = Annotated[int, Field(ge=0, strict=True)]
_Tokens = Annotated[int, Field(ge=16, strict=True)]
_Margin = Annotated[Share, Field(gt=0, lt=1)]
_Nats = Annotated[float, Field(gt=0, strict=True)]


class Quality(Table):
    prompts: Count = Field(default=64, description="Short prompts that both arms score and continue.")
    prompt_tokens: _Tokens = Field(
        default=128, description="Their length, and the scored end of a long prompt."
    )
    output_tokens: _Tokens = Field(default=128, description="Tokens generated after each prompt.")
    long_prompts: _CountOrNone = Field(
        default=8, description="Long prompts. 0 leaves long contexts unchecked."
    )
    long_tokens: Count = Field(default=8192, description="Their length, cut to fit the servers' context.")
    text: LocalPath | None = Field(
        default=None, description="Your own text to score, in place of the built-in one."
    )
    concurrency: Count = Field(
        default=32, description="Requests at once. The second control gets a quarter as many."
    )

    questions: LocalPath | None = Field(
        default=None, description="Your own questions with answers, as JSON Lines."
    )
    answer_tokens: Count = Field(
        default=1024, description="The longest reply to one of them, reasoning included."
    )
    generated_questions: _CountOrNone = Field(
        default=400, description="How many are made up when you give none. 0 leaves accuracy unchecked."
    )
    lm_eval_tasks: tuple[str, ...] = Field(
        default=(), description="Tasks of lm-evaluation-harness to run as well."
    )
    lm_eval_command: tuple[str, ...] = Field(
        default=("lm_eval",),
        min_length=1,
        description="How to run it, with any flags of your own, such as --limit.",
    )

    perplexity_margin: _Margin = Field(
        default=0.01, description="How far the perplexity of the text may rise."
    )
    kl_margin: _Nats = Field(
        default=0.005, description="The KL divergence allowed beyond twice the drift, in nats."
    )
    max_drift: _Nats = Field(
        default=0.05, description="The KL between controls above which nothing can pass."
    )
    accuracy_margin: _Margin = Field(
        default=0.05, description="The share of the control's score that may be lost."
    )

    @model_validator(mode="after")
    def _long_is_longer(self) -> Self:
        if self.long_prompts and self.long_tokens < 2 * self.prompt_tokens:
            raise ValueError("`long-tokens` must be at least twice `prompt-tokens`")
        return self

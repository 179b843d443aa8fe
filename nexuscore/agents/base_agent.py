"""An agent that asks models, retries what can help and fails over to the next."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from nexuscore.agents.sdk.answers import json_in, text_of
from nexuscore.agents.sdk.models import AnthropicModel, ModelSpec, OpenAIModel, Question, model_from
from nexuscore.core.errors import (
    InvalidModelOutputError,
    NexusCoreError,
    convert_http_error_to_nexus_error,
)
from nexuscore.core.retry.active_run import Call, observers_of, within_policy
from nexuscore.core.retry.events import AttemptId, RetryContext
from nexuscore.core.retry.loop import RetryLoop
from nexuscore.core.retry.policy import RetryPolicy, default_timeout_s

__all__ = ["AnthropicModel", "BaseAgent", "OpenAIModel"]


class BaseAgent:
    """Asks `model`, which is a name, a function or a list of them to fail over through.

    `timeout` limits each attempt, and defaults to `NEXUS_LLM_TIMEOUT_SEC`. The other options are
    those of `retry`. A subclass may set `system_prompt` and override `check_json`.

    Python cannot stop a function, so one that times out runs on in the background. Anthropic's
    `max_tokens` defaults to 8,192. An `InvalidModelOutputError` has the reply as its `output`.
    """

    system_prompt: str = ""
    retry_context: RetryContext | None = None

    def __init__(
        self,
        model: ModelSpec | Sequence[ModelSpec],
        *,
        system_prompt: str | None = None,
        retry_context: RetryContext | None = None,
        timeout: float | None = None,
        max_retries: int = RetryPolicy.max_retries,
        base_delay: float = RetryPolicy.base_delay,
        max_delay: float = RetryPolicy.max_delay,
        jitter: float = RetryPolicy.jitter,
        class_limits: Mapping[str, int] | None = None,
        deadline: float | None = None,
        sleep: Callable[[float], object] | None = None,
    ) -> None:
        specs = model if isinstance(model, Sequence) and not isinstance(model, str) else [model]
        if not specs:
            raise ValueError("an agent needs at least one model")
        if timeout is not None and not 0 < timeout < math.inf:
            raise ValueError(f"timeout must be a positive number of seconds, not {timeout!r}")
        self.system_prompt = self.system_prompt if system_prompt is None else system_prompt
        self.retry_context = retry_context or self.retry_context
        self._models = [model_from(spec) for spec in specs]
        self._timeout_s = timeout
        self._sleep = sleep
        self._policy = RetryPolicy(
            max_retries=max_retries,
            base_delay=base_delay,
            max_delay=max_delay,
            jitter=jitter,
            class_limits=dict(class_limits or {}),
            deadline=deadline,
        )

    def execute_llm_task(
        self,
        prompt: str,
        as_json: bool = False,
        task_type: str | None = None,
        retry_context: RetryContext | None = None,
        **kwargs: Any,
    ) -> str:
        """Return the model's answer, or raise the Nexus error of the last attempt.

        With `as_json`, the answer is valid JSON without any code fence. `task_type` names the
        stage in a recorded run. `kwargs`, such as `temperature`, go to the model.
        """
        question = Question(prompt, self.system_prompt, as_json, kwargs)
        timeout_s = self._timeout_s or default_timeout_s("llm")
        # An unusable answer is paid for too, so responses are kept apart from results.
        responses: dict[AttemptId, object] = {}

        def attempt(this: AttemptId) -> str:
            try:
                responses[this] = self._models[this.alternative].ask(question, timeout_s)
            except NexusCoreError:
                raise
            except Exception as error:
                raise convert_http_error_to_nexus_error(error) from error
            answer = text_of(responses[this])
            return self._checked_json(answer) if as_json else answer

        names = [model.name for model in self._models]
        call = Call(task_type or "llm", names, lambda ended: responses.get(ended.attempt))
        context = retry_context or self.retry_context
        observers = [*([context] if context else []), *observers_of(call)]
        policy = within_policy(self._policy)
        loop = RetryLoop(policy, name=call.stage, observers=observers, sleep=self._sleep)
        return loop.run([attempt] * len(names)).result()

    def check_json(self, value: Any) -> None:
        """Raise `ValueError` if parsed JSON has the wrong structure, and it is asked for again."""

    def _checked_json(self, answer: str) -> str:
        text, value = json_in(answer)
        try:
            self.check_json(value)
        except ValueError as error:
            message = f"the answer is not the JSON asked for: {error}"
            raise InvalidModelOutputError(message, output=answer) from error
        return text

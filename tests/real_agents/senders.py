"""Programs that use a real library, with its usual instrumentation. `python senders.py NAME`."""

import asyncio
import contextlib
import os
import sys

from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

BASE = os.environ["OPENAI_API_BASE"]
MESSAGES = [{"role": "user", "content": "Fix the failing tests"}]
provider = TracerProvider()
provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
trace.set_tracer_provider(provider)


def openai_agents():
    import agents
    import openai
    from openinference.instrumentation.openai_agents import OpenAIAgentsInstrumentor

    # This replaces the SDK's own exporter, which uploads traces.
    agents.set_trace_processors([])
    OpenAIAgentsInstrumentor().instrument(tracer_provider=provider)
    client = openai.AsyncOpenAI(base_url=BASE, max_retries=0)
    agents.set_default_openai_client(client, use_for_tracing=False)

    @agents.function_tool
    def look() -> str:
        return "nothing"

    agent = agents.Agent(name="fixer", model="gpt-4.1", tools=[look])
    asyncio.run(agents.Runner.run(agent, "Fix the failing tests", max_turns=2))


def pydantic_ai_fallback():
    import openai
    from pydantic_ai import Agent
    from pydantic_ai.models.fallback import FallbackModel
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    Agent.instrument_all()
    served = OpenAIProvider(openai_client=openai.AsyncOpenAI(base_url=BASE, max_retries=0))
    models = (OpenAIChatModel(name, provider=served) for name in ("gpt-4.1", "gpt-4o-mini"))
    Agent(FallbackModel(*models), name="fixer").run_sync("Fix the failing tests")


def langgraph():
    from langchain_openai import ChatOpenAI
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.types import RetryPolicy
    from openinference.instrumentation.langchain import LangChainInstrumentor

    LangChainInstrumentor().instrument(tracer_provider=provider)
    model = ChatOpenAI(model="gpt-4.1", base_url=BASE, max_retries=0)
    graph = StateGraph(MessagesState)
    policy = RetryPolicy(initial_interval=0.05, jitter=False, retry_on=Exception)
    graph.add_node("fix", lambda s: {"messages": model.invoke(s["messages"])}, retry_policy=policy)
    graph.add_edge(START, "fix").compile().invoke({"messages": MESSAGES})


def openai_sdk():
    import openai
    from openinference.instrumentation.openai import OpenAIInstrumentor
    from opentelemetry.instrumentation import httpx

    OpenAIInstrumentor().instrument(tracer_provider=provider)
    for name in dir(httpx):
        if name.endswith("ClientInstrumentor") and name.startswith("HTTPX"):
            getattr(httpx, name)().instrument(tracer_provider=provider)
    openai.OpenAI(base_url=BASE).chat.completions.create(model="gpt-4.1", messages=MESSAGES)


def openllmetry():
    import anthropic
    from opentelemetry.instrumentation.anthropic import AnthropicInstrumentor

    AnthropicInstrumentor().instrument(tracer_provider=provider)
    with trace.get_tracer("job").start_as_current_span("job"):
        create = anthropic.Anthropic(max_retries=0).messages.create
        create(model="claude-sonnet-4-5", max_tokens=100, messages=MESSAGES)


if __name__ == "__main__":
    with contextlib.closing(contextlib.ExitStack()) as stack:
        stack.callback(provider.shutdown)
        globals()[sys.argv[1]]()

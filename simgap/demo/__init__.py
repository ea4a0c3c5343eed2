"""The built-in synthetic study: a made-up shop, scripted models, and made-up people. See docs/demo.md."""

# The LiteLLM provider that the scripted models answer under.
SCRIPTED = "scripted"
BENCHMARK = "demo-retail"
AGENT = "demo-agent"
# Its capability in the generative model.
THETA = 0.5

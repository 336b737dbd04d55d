"""From a decision to the provisions of the EU AI Act. The map is data, in `ai_act.toml`."""

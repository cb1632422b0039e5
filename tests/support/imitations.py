"""Providers' documented traits, imposed on a real Redis. Each is Lua that runs ahead of our unchanged scripts."""

from redlatch._stores.redis import scripts

NO_INFO = "user default on nopass ~* &* +@all -info"

_FILTER = """
local engine = redis
local function filtered(run)
  return function(command, ...)
    local refusal = refuse(command, ...)
    if refusal then return run == engine.pcall and {err = refusal} or error(refusal) end
    local reply = run(command, ...)
    return command == 'INFO' and type(reply) == 'string' and (edit(reply)) or reply
  end
end
local proxy = {call = filtered(engine.call), pcall = filtered(engine.pcall)}
local redis = setmetatable(proxy, {__index = function(_, name) return not hidden[name] and engine[name] or nil end})
local tostring = function(value) return tostring(value == proxy.call and engine.call or value) end
"""


def _trait(refuse="false", edit="text", hidden=""):
    return (
        f"local function refuse(command, ...) local words = {{...}} return ({refuse}) and 'ERR unsupported' end\n"
        f"local function edit(text) return {edit} end\n"
        f"local hidden = {{{hidden}}}\n{_FILTER}"
    )


def _without(*labels):
    return "text" + "".join(f":gsub('\\n{label}[^\\n]*', '')" for label in labels)


TRAITS = {
    # Redis Cloud, Redis Enterprise and Azure Managed Redis
    "no INFO in scripts": _trait(refuse="command == 'INFO' or command == 'OBJECT'"),
    # Azure Cache for Redis
    "Redis 6.0 with only run_id": _trait(
        refuse="command == 'HRANDFIELD' or (command == 'SET' and (words[3] == 'PXAT' or words[4] == 'PXAT'))",
        edit=_without("master_replid"),
    ),
    # Upstash
    "no replication or commandstats": _trait(edit=_without("master_replid", "role:", "cmdstat_")),
    # Dragonfly
    "only master_replid": _trait(
        refuse="command == 'OBJECT'", edit=_without("run_id", "master_replid2"), hidden="breakpoint = true"
    ),
    # Garnet
    "replication ids of zeros": _trait(
        refuse="command == 'OBJECT'",
        edit="text:gsub('(\\nmaster_replid2?:)%x+', '%1' .. string.rep('0', 40))",
        hidden="breakpoint = true",
    ),
    # Kvrocks
    "no identity": _trait(edit=_without("run_id", "master_replid"), hidden="breakpoint = true"),
}


def imitate(trait, monkeypatch):
    """For the clients of this process."""
    for script in vars(scripts).values():
        if isinstance(script, scripts.Script):
            for attribute, value in vars(scripts.Script(TRAITS[trait].encode() + script.source)).items():
                monkeypatch.setattr(script, attribute, value)

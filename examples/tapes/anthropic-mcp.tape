tapeline-tape 1
run {"id":"03fd6e37dd2dd423","name":"anthropic-mcp","started":"2026-12-25T15:56:54.355397Z","command":["python","anthropic_mcp/agent.py"],"exit_code":0,"hash_seed":2700665811,"steps":3,"duration":7.9768}

1 request {"t":5.4235,"method":"GET","url":"http://tapeline.invalid/stdio/weather.py","connection":1}
  : Upgrade websocket
  : Connection Upgrade
2 head {"t":5.4254,"step":1,"status":101,"reason":"Switching Protocols"}
  : Upgrade websocket
  : Connection Upgrade
3 message {"t":5.429,"step":1}
  | {"jsonrpc":"2.0","id":1,"method":"server/discover","params":{"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientInfo":{"name":"mcp","version":"0.1.0"}
  | ,"io.modelcontextprotocol/clientCapabilities":{}}}}
4 chunk {"t":7.1276,"step":1,"form":"text"}
  | {"jsonrpc":"2.0","id":1,"result":{"cacheScope":"private","capabilities":{"prompts":{"listChanged":true}
  | ,"resources":{"listChanged":true,"subscribe":true},"tools":{"listChanged":true}}
  | ,"resultType":"complete","supportedVersions":["2026-07-28"],"ttlMs":0,"_meta":{"io.modelcontextprotocol/serverInfo":{"name":"weather","version":""}}}}
5 message {"t":7.2176,"step":1}
  | {"jsonrpc":"2.0","id":2,"method":"tools/list","params":{"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientInfo":{"name":"mcp","version":"0.1.0"}
  | ,"io.modelcontextprotocol/clientCapabilities":{}}}}
6 chunk {"t":7.2243,"step":1,"form":"text"}
  | {"jsonrpc":"2.0","id":2,"result":{"cacheScope":"private","resultType":"complete","tools":[{"description":"Get tomorrow's weather in a city.","inputSchema":{"type":"object","properties":{"city":{"type":"string"}}
  | ,"required":["city"]},"name":"forecast","outputSchema":{"properties":{"result":{"type":"string"}}
  | ,"required":["result"],"type":"object"}}],"ttlMs":0,"_meta":{"io.modelcontextprotocol/serverInfo":{"name":"weather","version":""}}}}

7 request {"t":7.2521,"method":"POST","url":"https://api.anthropic.com/v1/messages","connection":2,"masked":{"credential":1}}
  : Host api.anthropic.com
  : Accept-Encoding gzip, deflate, br, zstd
  : Connection keep-alive
  : x-stainless-timeout 600
  : x-stainless-retry-count 0
  : x-stainless-read-timeout 600
  : Accept application/json
  : Content-Type application/json
  : User-Agent AsyncAnthropic/Python 2.25.0
  : X-Stainless-Lang python
  : X-Stainless-Package-Version 2.25.0
  : X-Stainless-OS Linux
  : X-Stainless-Arch x64
  : X-Stainless-Runtime CPython
  : X-Stainless-Runtime-Version 3.13.0
  : Authorization Bearer tapeline-credential-1
  : X-Stainless-Async async:asyncio
  : anthropic-version 2026-10-21
  : Content-Length 336
  | {"max_tokens":300,"messages":[{"role":"user","content":"Can I sail from Oslo tomorrow?"}
  | ],"model":"claude-haiku-4-5-20251001","system":"You are a harbour master.","tools":[{"name":"forecast","description":"Get tomorrow's weather in a city.","input_schema":{"type":"object","properties":{"city":{"type":"string"}}
  | ,"required":["city"]}}]}
8 head {"t":7.2722,"step":7,"status":200,"reason":"OK"}
  : Content-Type application/json
  : Content-Length 256
9 chunk {"t":7.2725,"step":7}
  | {"id": "msg_10", "type": "message", "role": "assistant", "model": "claude-test", "stop_reason": "tool_use", "usage": {"input_tokens": 9, "output_tokens": 3}
  | , "content": [{"type": "tool_use", "id": "toolu_9", "name": "forecast", "input": {"city": "Oslo"}}
  | ]}
10 end {"t":7.2734,"step":7}
11 message {"t":7.2949,"step":1}
  | {"jsonrpc":"2.0","id":3,"method":"tools/call","params":{"name":"forecast","arguments":{"city":"Oslo"}
  | ,"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientInfo":{"name":"mcp","version":"0.1.0"}
  | ,"io.modelcontextprotocol/clientCapabilities":{}}}}
12 chunk {"t":7.3037,"step":1,"form":"text"}
  | {"jsonrpc":"2.0","id":3,"result":{"content":[{"text":"Oslo: clear skies","type":"text"}
  | ],"isError":false,"resultType":"complete","structuredContent":{"result":"Oslo: clear skies"}
  | ,"_meta":{"io.modelcontextprotocol/serverInfo":{"name":"weather","version":""}}}}

13 request {"t":7.379,"method":"POST","url":"https://api.anthropic.com/v1/messages","connection":2,"masked":{"credential":1}}
  ^ 18
  : Content-Length 551
  | {"max_tokens":300,"messages":[{"role":"user","content":"Can I sail from Oslo tomorrow?"}
  | ,{"role":"assistant","content":[{"id":"toolu_9","input":{"city":"Oslo"}
  | ,"name":"forecast","type":"tool_use"}]},{"role":"user","content":[{"type":"tool_result","tool_use_id":"toolu_9","content":"Oslo: clear skies"}
  | ]}
  = 7 88 336
14 head {"t":7.3842,"step":13,"status":200,"reason":"OK"}
  ^ 1
  : Content-Length 226
15 chunk {"t":7.3845,"step":13}
  | {"id": "msg_12", "type": "message", "role": "assistant", "model": "claude-test", "stop_reason": "end_turn", "usage": {"input_tokens": 9, "output_tokens": 3}
  | , "content": [{"type": "text", "text": "It is sunny at 11 \u00b0C."}
  | ]}
16 end {"t":7.385,"step":13}
17 message {"t":7.3897,"step":1}
18 chunk {"t":7.9763,"step":1,"form":"close"}
  | 1000 exit 0
19 end {"t":7.9768,"step":1}

sha256 adbae9a8f745770d0d9284afc08fcd4d77ad80a2b5551bc2fd15c1303e4b638d

tapeline-tape 1
run {"id":"f495efb2d79519a0","name":"openai-agents","started":"2026-12-25T15:56:44.732793Z","command":["python","openai_agents/agent.py"],"exit_code":0,"hash_seed":3347045530,"steps":3,"duration":3.7173}

1 request {"t":3.4124,"method":"POST","url":"https://api.openai.com/v1/responses","connection":1,"masked":{"credential":1}}
  : Host api.openai.com
  : Accept-Encoding gzip, deflate, br, zstd
  : Connection keep-alive
  : authorization Bearer tapeline-credential-1
  : accept application/json
  : content-type application/json
  : user-agent Agents/Python 0.28.0
  : x-stainless-lang python
  : x-stainless-package-version 3.76.1
  : x-stainless-os Linux
  : x-stainless-arch x64
  : x-stainless-runtime CPython
  : x-stainless-runtime-version 3.13.0
  : x-stainless-async async:asyncio
  : x-stainless-retry-count 0
  : x-stainless-read-timeout 600
  : Content-Length 514
  | {"model":"gpt-4.1-mini-2025-04-14","include":[],"input":[{"content":"Is tomorrow a good day for a picnic in Oslo?","role":"user"}
  | ],"instructions":"You are a picnic planner.","prompt_cache_key":"agents-sdk:run:7cb27c4a26d04409ab55c32f0ccab6f4","tools":[{"name":"forecast","parameters":{"properties":{"city":{"title":"City","type":"string"}}
  | ,"required":["city"],"title":"forecast_args","type":"object","additionalProperties":false}
  | ,"strict":true,"type":"function","description":"Get tomorrow's weather in a city."}
  | ]}
2 head {"t":3.4447,"step":1,"status":200,"reason":"OK"}
  : Content-Type application/json
  : Content-Length 329
3 chunk {"t":3.4451,"step":1}
  | {"id": "resp_2", "object": "response", "created_at": 1, "model": "gpt-test-2026-01-01", "status": "completed", "output": [{"type": "function_call", "id": "fc_2", "status": "completed", "call_id": "call_2", "name": "forecast", "arguments": "{\"city\": \"Oslo\"}"}
  | ], "tools": [], "tool_choice": "auto", "parallel_tool_calls": true}
4 end {"t":3.4459,"step":1}

5 request {"t":3.4733,"method":"POST","url":"https://api.openai.com/v1/responses","connection":1,"masked":{"credential":1}}
  ^ 16
  : Content-Length 724
  = 1 0 129
  | ,{"arguments":"{\"city\": \"Oslo\"}","call_id":"call_2","name":"forecast","type":"function_call","id":"fc_2","status":"completed"}
  | ,{"call_id":"call_2","output":"Oslo: clear skies","type":"function_call_output"}
  = 1 129 514
6 head {"t":3.4889,"step":5,"status":200,"reason":"OK"}
  ^ 1
  : Content-Length 361
7 chunk {"t":3.4893,"step":5}
  | {"id": "resp_4", "object": "response", "created_at": 1, "model": "gpt-test-2026-01-01", "status": "completed", "output": [{"type": "message", "id": "msg_4", "role": "assistant", "status": "completed", "content": [{"type": "output_text", "text": "It is sunny at 3 \u00b0C.", "annotations": []}
  | ]}], "tools": [], "tool_choice": "auto", "parallel_tool_calls": true}
8 end {"t":3.4901,"step":5}

9 request {"t":3.6933,"method":"POST","url":"https://api.openai.com/v1/traces/ingest","connection":2,"masked":{"credential":1}}
  ^ 1
  : Accept */*
  : Accept-Encoding gzip, deflate, br, zstd
  : Connection keep-alive
  : User-Agent python-httpx2/2.18.2
  : Authorization Bearer tapeline-credential-1
  : Content-Type application/json
  : OpenAI-Beta traces=v1
  : Content-Length 2938
  | {"data":[{"object":"trace","id":"trace_5c4a564a9ab3489d833756234c8c4647","workflow_name":"Agent workflow","group_id":null,"metadata":null}
  | ,{"object":"trace.span","id":"span_e83e8e27ad1a434c83c03168","trace_id":"trace_5c4a564a9ab3489d833756234c8c4647","parent_id":"span_ecffedcb735740a3a5e6c823","started_at":"2026-12-25T15:56:47.845166+00:00","ended_at":"2026-12-25T15:56:48.269731+00:00","span_data":{"type":"response","response_id":"resp_2"}
  | ,"error":null},{"object":"trace.span","id":"span_8f546cf296824e979047e2e2","trace_id":"trace_5c4a564a9ab3489d833756234c8c4647","parent_id":"span_ecffedcb735740a3a5e6c823","started_at":"2026-12-25T15:56:48.272098+00:00","ended_at":"2026-12-25T15:56:48.275458+00:00","span_data":{"type":"function","name":"forecast","input":"{\"city\": \"Oslo\"}","output":"Oslo: clear skies","mcp_data":null}
  | ,"error":null},{"object":"trace.span","id":"span_ecffedcb735740a3a5e6c823","trace_id":"trace_5c4a564a9ab3489d833756234c8c4647","parent_id":"span_48390f79dc4041c9a6a3f3b3","started_at":"2026-12-25T15:56:47.836036+00:00","ended_at":"2026-12-25T15:56:48.276097+00:00","span_data":{"type":"custom","name":"turn","data":{"sdk_span_type":"turn","turn":1,"agent_name":"planner","usage":{"input_tokens":0,"output_tokens":0,"cached_input_tokens":0,"cache_write_input_tokens":0}}}
  | ,"error":null},{"object":"trace.span","id":"span_6e763ac3c9824d24b63974b1","trace_id":"trace_5c4a564a9ab3489d833756234c8c4647","parent_id":"span_c281148c4e394d5b947d465c","started_at":"2026-12-25T15:56:48.278045+00:00","ended_at":"2026-12-25T15:56:48.315137+00:00","span_data":{"type":"response","response_id":"resp_4"}
  | ,"error":null},{"object":"trace.span","id":"span_c281148c4e394d5b947d465c","trace_id":"trace_5c4a564a9ab3489d833756234c8c4647","parent_id":"span_48390f79dc4041c9a6a3f3b3","started_at":"2026-12-25T15:56:48.276414+00:00","ended_at":"2026-12-25T15:56:48.317023+00:00","span_data":{"type":"custom","name":"turn","data":{"sdk_span_type":"turn","turn":2,"agent_name":"planner","usage":{"input_tokens":0,"output_tokens":0,"cached_input_tokens":0,"cache_write_input_tokens":0}}}
  | ,"error":null},{"object":"trace.span","id":"span_48390f79dc4041c9a6a3f3b3","trace_id":"trace_5c4a564a9ab3489d833756234c8c4647","parent_id":"span_c942b2cea29945b58378f0ec","started_at":"2026-12-25T15:56:47.835823+00:00","ended_at":"2026-12-25T15:56:48.317273+00:00","span_data":{"type":"agent","name":"planner","handoffs":[],"tools":["forecast"],"output_type":"str"}
  | ,"error":null},{"object":"trace.span","id":"span_c942b2cea29945b58378f0ec","trace_id":"trace_5c4a564a9ab3489d833756234c8c4647","parent_id":null,"started_at":"2026-12-25T15:56:47.835285+00:00","ended_at":"2026-12-25T15:56:48.317346+00:00","span_data":{"type":"custom","name":"task","data":{"sdk_span_type":"task","name":"Agent workflow","usage":{"input_tokens":0,"output_tokens":0,"cached_input_tokens":0,"cache_write_input_tokens":0,"requests":2,"total_tokens":0}}}
  | ,"error":null}]}
10 head {"t":3.7151,"step":9,"status":200,"reason":"OK"}
  ^ 1
  : Content-Length 2
11 chunk {"t":3.7165,"step":9}
  | {}
12 end {"t":3.7173,"step":9}

sha256 9793d78fc295dd7c7b896ec11c4385c8f09db3305e1b17653fb94b379ff048c3

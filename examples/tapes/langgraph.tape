tapeline-tape 1
run {"id":"cfae911d06156003","name":"langgraph","started":"2026-12-25T15:56:44.844295Z","command":["python","langgraph/agent.py"],"exit_code":0,"hash_seed":551323869,"steps":2,"duration":5.0149}

1 request {"t":4.9536,"method":"POST","url":"https://api.openai.com/v1/chat/completions","connection":1,"masked":{"credential":1}}
  : Host api.openai.com
  : Accept-Encoding gzip, deflate, br, zstd
  : Connection keep-alive
  : authorization Bearer tapeline-credential-1
  : accept application/json
  : content-type application/json
  : user-agent OpenAI/Python 3.76.1
  : x-stainless-lang python
  : x-stainless-package-version 3.76.1
  : x-stainless-os Linux
  : x-stainless-arch x64
  : x-stainless-runtime CPython
  : x-stainless-runtime-version 3.13.0
  : x-stainless-async false
  : x-stainless-raw-response true
  : x-stainless-retry-count 0
  : Content-Length 385
  | {"model":"gpt-4.1-mini-2025-04-14","stream":false,"messages":[{"content":"You are a travel adviser.","role":"system"}
  | ,{"content":"Should I pack an umbrella for Oslo?","role":"user"}
  | ],"tools":[{"type":"function","function":{"name":"forecast","description":"Get tomorrow's weather in a city.","parameters":{"properties":{"city":{"type":"string"}}
  | ,"required":["city"],"type":"object"}}}]}
2 head {"t":4.9771,"step":1,"status":200,"reason":"OK"}
  : Content-Type application/json
  : Content-Length 404
3 chunk {"t":4.9775,"step":1}
  | {"id": "chatcmpl-6", "created": 1, "model": "gpt-test-2026-01-01", "object": "chat.completion", "choices": [{"index": 0, "message": {"role": "assistant", "content": null, "tool_calls": [{"id": "call_5", "type": "function", "function": {"name": "forecast", "arguments": "{\"city\": \"Oslo\"}"}}
  | ]}, "finish_reason": "tool_calls"}], "usage": {"prompt_tokens": 9, "completion_tokens": 3, "total_tokens": 12}}
4 end {"t":4.9781,"step":1}

5 request {"t":5.0062,"method":"POST","url":"https://api.openai.com/v1/chat/completions","connection":1,"masked":{"credential":1}}
  ^ 16
  : Content-Length 606
  = 1 0 181
  | ,{"content":null,"role":"assistant","tool_calls":[{"type":"function","id":"call_5","function":{"name":"forecast","arguments":"{\"city\": \"Oslo\"}"}}
  | ]},{"content":"Oslo: clear skies","role":"tool","tool_call_id":"call_5"}
  = 1 181 385
6 head {"t":5.0121,"step":5,"status":200,"reason":"OK"}
  ^ 1
  : Content-Length 296
7 chunk {"t":5.0133,"step":5}
  | {"id": "chatcmpl-8", "created": 1, "model": "gpt-test-2026-01-01", "object": "chat.completion", "choices": [{"index": 0, "message": {"role": "assistant", "content": "It is sunny at 7 \u00b0C."}
  | , "finish_reason": "stop"}], "usage": {"prompt_tokens": 9, "completion_tokens": 3, "total_tokens": 12}}
8 end {"t":5.0149,"step":5}

sha256 bb7abcaf221d1d94a5ab836826e4e0c44abd29a17296775dcda7a2f5f64f913b

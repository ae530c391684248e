tapeline-tape 1
run {"id":"4c4cff82aed706f9","name":"golden","started":"2026-12-26T04:52:26.019106Z","command":["python","golden.py"],"exit_code":0,"hash_seed":3645296918,"tier":"baseline","steps":7,"duration":0.6288,"mask_key":"85ec7a7999449d80"}

1 request {"t":0.2265,"method":"POST","url":"https://api.example.test/v1/chat/completions","connection":1,"masked":{"email":1,"credential":1}}
  : Host api.example.test
  : Accept-Encoding identity
  : Content-Length 417
  : Authorization Bearer tapeline-credential-1
  : Content-Type application/json
  | {"model": "gpt-test", "stream": true, "messages": [{"role": "system", "content": "You book rooms, and you confirm each booking in one sentence. You book rooms, and you confirm each booking in one sentence. You book rooms, and you confirm each booking in one sentence. You book rooms, and you confirm each booking in one sentence. "}
  | , {"role": "user", "content": "A room in Troms\u00f8 for masked-hall5bawlnb75q3s@masked.example.com, please."}
  | ]}
2 head {"t":0.2529,"step":1,"status":200,"reason":"OK"}
  : Content-Type text/event-stream
  : Transfer-Encoding chunked
3 chunk {"t":0.2532,"step":1}
  | data: {"id": "chatcmpl-0", "created": 1, "model": "gpt-test-2026-01-01", "object": "chat.completion.chunk", "choices": [{"index": 0, "delta": {"role": "assistant", "content": "Booked for "}
  | , "finish_reason": null}]}%0A%0A
4 chunk {"t":0.2533,"step":1}
  | data: {"id": "chatcmpl-0", "created": 1, "model": "gpt-test-2026-01-01", "object": "chat.completion.chunk", "choices": [{"index": 0, "delta": {"role": "assistant", "content": "masked-hall5bawlnb75q3s@masked.example.com"}
  | , "finish_reason": null}]}%0A%0A
5 chunk {"t":0.2534,"step":1}
  | data: {"id": "chatcmpl-0", "created": 1, "model": "gpt-test-2026-01-01", "object": "chat.completion.chunk", "choices": [{"index": 0, "delta": {"role": "assistant", "content": ""}
  | , "finish_reason": null}]}%0A%0A
6 chunk {"t":0.2535,"step":1}
  | data: {"id": "chatcmpl-0", "created": 1, "model": "gpt-test-2026-01-01", "object": "chat.completion.chunk", "choices": [{"index": 0, "delta": {"role": "assistant", "content": "."}
  | , "finish_reason": null}]}%0A%0A
7 chunk {"t":0.2536,"step":1}
  | data: {"id": "chatcmpl-0", "created": 1, "model": "gpt-test-2026-01-01", "object": "chat.completion.chunk", "choices": [{"index": 0, "delta": {}
  | , "finish_reason": "stop"}]}%0A%0A
8 chunk {"t":0.2536,"step":1}
  | data: [DONE]%0A%0A
9 end {"t":0.2557,"step":1,"masked":{"email":1}}

10 request {"t":0.2707,"method":"POST","url":"https://api.example.test/v1/chat/completions","connection":2,"masked":{"email":1,"credential":1}}
  ^ 2
  : Content-Length 469
  ^ 2
  = 1 0 442
  | , {"role": "user", "content": "And a second night?"}]}
11 head {"t":0.2864,"step":10,"status":200,"reason":"OK"}
  ^ 2
12 chunk {"t":0.2867,"step":10}
  | data: {"id": "chatcmpl-0", "created": 1, "model": "gpt-test-2026-01-01", "object": "chat.completion.chunk", "choices": [{"index": 0, "delta": {"role": "assistant", "content": "Booked for "}
  | , "finish_reason": null}]}%0A%0A
13 chunk {"t":0.2868,"step":10}
  | data: {"id": "chatcmpl-0", "created": 1, "model": "gpt-test-2026-01-01", "object": "chat.completion.chunk", "choices": [{"index": 0, "delta": {"role": "assistant", "content": "masked-hall5bawlnb75q3s@masked.example.com"}
  | , "finish_reason": null}]}%0A%0A
14 chunk {"t":0.2868,"step":10}
  | data: {"id": "chatcmpl-0", "created": 1, "model": "gpt-test-2026-01-01", "object": "chat.completion.chunk", "choices": [{"index": 0, "delta": {"role": "assistant", "content": ""}
  | , "finish_reason": null}]}%0A%0A
15 chunk {"t":0.2869,"step":10}
  | data: {"id": "chatcmpl-0", "created": 1, "model": "gpt-test-2026-01-01", "object": "chat.completion.chunk", "choices": [{"index": 0, "delta": {"role": "assistant", "content": "."}
  | , "finish_reason": null}]}%0A%0A
16 chunk {"t":0.287,"step":10}
  | data: {"id": "chatcmpl-0", "created": 1, "model": "gpt-test-2026-01-01", "object": "chat.completion.chunk", "choices": [{"index": 0, "delta": {}
  | , "finish_reason": "stop"}]}%0A%0A
17 chunk {"t":0.2871,"step":10}
  | data: [DONE]%0A%0A
18 end {"t":0.289,"step":10,"masked":{"email":1}}

19 request {"t":0.3016,"method":"GET","url":"https://api.example.test/rates","connection":3}
  ^ 2
20 head {"t":0.3144,"step":19,"status":200,"reason":"OK"}
  : Content-Encoding gzip
  : ETag "r1"
  : Content-Type application/json
  : Content-Length 35
21 chunk {"t":0.3147,"step":19}
  | {"night": 1450}
22 end {"t":0.3151,"step":19,"wire_sizes":[35]}
  | %1F%8B%08%00%0A
  | H/k%02%FF%ABV%CA%CBL%CF(Q%B2R0415%A8%05%00%99n%B9%F4%0F%00%00%00

23 request {"t":0.3293,"method":"POST","url":"https://api.example.test/logo","connection":4,"masked":{"not inspected":1}}
  ^ 2
  : Content-Length 256
  b AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8gISIjJCUmJygpKissLS4vMDEyMzQ1Njc4OTo7PD0+P0BBQkNERUZHSElKS0xNTk9QUVJTVFVWV1hZWltcXV5fYGFiY2RlZmdoaWprbG1ub3BxcnN0dXZ3eHl6e3x9fn+AgYKDhIWGh4iJiouMjY6PkJGSk5SVlpeYmZqbnJ2en6ChoqOkpaanqKmqq6ytrq+wsbKztLW2t7i5uru8vb6/wMHCw8TFxsfIycrLzM3Oz9DR0tPU1dbX2Nna29zd3t/g4eLj5OXm5+jp6uvs7e7v8PHy8/T19vf4+fr7/P3+/w==
24 head {"t":0.3447,"step":23,"status":200,"reason":"OK"}
  : Content-Type image/png
  : Content-Length 256
25 chunk {"t":0.345,"step":23}
  b //79/Pv6+fj39vX08/Lx8O/u7ezr6uno5+bl5OPi4eDf3t3c29rZ2NfW1dTT0tHQz87NzMvKycjHxsXEw8LBwL++vby7urm4t7a1tLOysbCvrq2sq6qpqKempaSjoqGgn56dnJuamZiXlpWUk5KRkI+OjYyLiomIh4aFhIOCgYB/fn18e3p5eHd2dXRzcnFwb25tbGtqaWhnZmVkY2JhYF9eXVxbWllYV1ZVVFNSUVBPTk1MS0pJSEdGRURDQkFAPz49PDs6OTg3NjU0MzIxMC8uLSwrKikoJyYlJCMiISAfHh0cGxoZGBcWFRQTEhEQDw4NDAsKCQgHBgUEAwIBAA==
26 end {"t":0.3456,"step":23,"masked":{"not inspected":1}}

27 request {"t":0.3576,"method":"GET","url":"https://api.example.test/busy","connection":5}
  ^ 2
28 head {"t":0.3708,"step":27,"status":503,"reason":"Service Unavailable"}
  : Content-Type application/json
  : Content-Length 17
29 chunk {"t":0.3711,"step":27}
  | {"error": "busy"}
30 end {"t":0.3715,"step":27}

31 request {"t":0.3741,"method":"POST","url":"http://tapeline.invalid/steps/price","connection":6}
  : Content-Type application/json
  : Content-Length 23
  : Connection close
  | {"city": "Troms\u00f8"}
32 head {"t":0.3784,"step":31,"status":200,"reason":"OK"}
  : content-type application/json
  : content-length 65
33 chunk {"t":0.3784,"step":31}
  | {"result": {"city": "Troms\u00f8", "nights": {"$tuple": [1, 2]}}}
34 end {"t":0.3787,"step":31}

35 request {"t":0.6162,"method":"GET","url":"http://tapeline.invalid/stdio/cat","connection":8}
  : Upgrade websocket
  : Connection Upgrade
36 head {"t":0.6178,"step":35,"status":101,"reason":"Switching Protocols"}
  : Upgrade websocket
  : Connection Upgrade
37 message {"t":0.621,"step":35}
  | {"jsonrpc":"2.0","id":1,"method":"ping"}
38 message {"t":0.6234,"step":35}
39 chunk {"t":0.628,"step":35,"form":"text"}
  | {"jsonrpc":"2.0","id":1,"method":"ping"}
40 chunk {"t":0.6285,"step":35,"form":"close"}
  | 1000 exit 0
41 end {"t":0.6288,"step":35}

sha256 86cde7ed3cc2561b6659f99bde59c3855a867e8c81c9c7c4308faf1b6dcd1bae

tapeline-tape 2
run {"id":"17364fde6e8d407d","name":"bus","started":"2026-12-29T04:58:22.079636Z","command":["migration/run-team.sh"],"exit_code":0,"hash_seed":1743373647,"steps":21,"duration":2.6418,"mask_scheme":2,"version":2,"surroundings":{"clock":"2026-12-29T04:58:22.181717Z","time_zone":"Etc/UTC"}}

1 request {"t":1.4726,"method":"REDIS","url":"redis://localhost:6379/0","connection":1}
  : x-tapeline-process team.py backfill
  : database-user default
  | {"command":["HELLO","3"]}
2 head {"t":1.4729,"step":1,"status":200}
  : content-type application/vnd.tapeline.answer+jsonl
3 chunk {"t":1.473,"step":1}
  | {"reply":{"%25":["server",{"server":"redis"},"version",{"version":"8.8.0"}
  | ,"proto",3,"id",5,"mode",{"mode":"standalone"},"role",{"role":"master"}
  | ,"modules",[{"%25":["name",{"name":"vectorset"},"ver",1,"path",{"path":""}
  | ,"args",[]]}]]}}%0A
4 end {"t":1.4741,"step":1}

5 request {"t":1.4963,"method":"REDIS","url":"redis://localhost:6379/0","connection":1}
  ^ 2
  | {"command":["CLIENT","MAINT_NOTIFICATIONS","ON","moving-endpoint-type","internal-fqdn"],"resp":3}
6 head {"t":1.4965,"step":5,"status":200}
  ^ 1
7 chunk {"t":1.4966,"step":5}
  | {"reply":{"-":"ERR unknown subcommand 'MAINT_NOTIFICATIONS'. Try CLIENT HELP."}}%0A
8 end {"t":1.4973,"step":5}

9 request {"t":1.4984,"method":"REDIS","url":"redis://localhost:6379/0","connection":2}
  : x-tapeline-process team.py schema
  ^ 1
  | {"command":["HELLO","3"]}
10 head {"t":1.4985,"step":9,"status":200}
  ^ 1
11 chunk {"t":1.4985,"step":9}
  | {"reply":{"%25":["server",{"server":"redis"},"version",{"version":"8.8.0"}
  | ,"proto",3,"id",6,"mode",{"mode":"standalone"},"role",{"role":"master"}
  | ,"modules",[{"%25":["name",{"name":"vectorset"},"ver",1,"path",{"path":""}
  | ,"args",[]]}]]}}%0A
12 end {"t":1.4987,"step":9}

13 request {"t":1.5011,"method":"REDIS","url":"redis://localhost:6379/2","connection":1}
  : x-tapeline-process team.py backfill
  ^ 1
  | {"command":["BLPOP","go:backfill","0"],"resp":3}

14 request {"t":1.505,"method":"REDIS","url":"redis://localhost:6379/0","connection":2}
  : x-tapeline-process team.py schema
  ^ 1
  | {"command":["CLIENT","MAINT_NOTIFICATIONS","ON","moving-endpoint-type","internal-fqdn"],"resp":3}
15 head {"t":1.505,"step":14,"status":200}
  ^ 1
16 chunk {"t":1.5051,"step":14}
  | {"reply":{"-":"ERR unknown subcommand 'MAINT_NOTIFICATIONS'. Try CLIENT HELP."}}%0A
17 end {"t":1.5053,"step":14}

18 request {"t":1.5065,"method":"REDIS","url":"redis://localhost:6379/2","connection":2}
  ^ 2
  | {"command":["BLPOP","go:schema","0"],"resp":3}

19 request {"t":1.5552,"method":"LOGIN","url":"postgres://localhost:5432/postgres","connection":3}
  : x-tapeline-process team.py operator
  : database-user app
  | {}
20 head {"t":1.5554,"step":19,"status":200}
  ^ 1
21 chunk {"t":1.5555,"step":19}
  | {"setting":{"in_hot_standby":"off"}}%0A
  | {"setting":{"integer_datetimes":"on"}}%0A
  | {"setting":{"TimeZone":"Etc/UTC"}}%0A
  | {"setting":{"IntervalStyle":"postgres"}}%0A
  | {"setting":{"search_path":"\"$user\", public"}}%0A
  | {"setting":{"is_superuser":"on"}}%0A
  | {"setting":{"application_name":""}}%0A
  | {"setting":{"default_transaction_read_only":"off"}}%0A
  | {"setting":{"scram_iterations":"4096"}}%0A
  | {"setting":{"DateStyle":"ISO, MDY"}}%0A
  | {"setting":{"standard_conforming_strings":"on"}}%0A
  | {"setting":{"session_authorization":"app"}}%0A
  | {"setting":{"client_encoding":"UTF8"}}%0A
  | {"setting":{"server_version":"18.6"}}%0A
  | {"setting":{"server_encoding":"UTF8"}}%0A
  | {"process":16339}%0A
22 end {"t":1.5579,"step":19}

23 request {"t":1.5606,"method":"SQL","url":"postgres://localhost:5432/postgres","connection":3}
  ^ 2
  | {"sql":"CREATE TEMPORARY TABLE users AS SELECT '?' AS mail, NULL::text AS email","strings":[{"#1":"ann@example.com"}
  | ]}
24 head {"t":1.5674,"step":23,"status":200}
  ^ 1
25 chunk {"t":1.5675,"step":23}
  | {"done":"SELECT 1"}%0A
26 end {"t":1.5679,"step":23}

27 request {"t":1.5893,"method":"REDIS","url":"redis://localhost:6379/0","connection":4}
  ^ 1
  : database-user default
  | {"command":["HELLO","3"]}
28 head {"t":1.5895,"step":27,"status":200}
  ^ 1
29 chunk {"t":1.5895,"step":27}
  | {"reply":{"%25":["server",{"server":"redis"},"version",{"version":"8.8.0"}
  | ,"proto",3,"id",7,"mode",{"mode":"standalone"},"role",{"role":"master"}
  | ,"modules",[{"%25":["name",{"name":"vectorset"},"ver",1,"path",{"path":""}
  | ,"args",[]]}]]}}%0A
30 end {"t":1.5899,"step":27}

31 request {"t":1.593,"method":"REDIS","url":"redis://localhost:6379/0","connection":4}
  ^ 2
  | {"command":["CLIENT","MAINT_NOTIFICATIONS","ON","moving-endpoint-type","internal-fqdn"],"resp":3}
32 head {"t":1.5932,"step":31,"status":200}
  ^ 1
33 chunk {"t":1.5932,"step":31}
  | {"reply":{"-":"ERR unknown subcommand 'MAINT_NOTIFICATIONS'. Try CLIENT HELP."}}%0A
34 end {"t":1.5935,"step":31}

35 request {"t":1.5949,"method":"REDIS","url":"redis://localhost:6379/2","connection":4}
  ^ 2
  | {"command":["RPUSH","go:schema","rename mail to email"],"resp":3}
36 head {"t":1.5976,"step":18,"status":200}
  ^ 1
37 chunk {"t":1.5977,"step":18}
  | {"reply":["go:schema","rename mail to email"]}%0A
38 end {"t":1.598,"step":18}

39 request {"t":1.6328,"method":"POST","url":"https://api.openai.com/v1/chat/completions","connection":5,"masked":{"credential":1}}
  : Accept-Encoding identity
  : Content-Length 226
  : Host api.openai.com
  : User-Agent Python-urllib/3.13
  : Content-Type application/json
  : Authorization Bearer tapeline-credential-1
  : Connection close
  | {"model": "gpt-4.1-mini-2025-04-14", "messages": [{"role": "system", "content": "You are the schema agent. Answer with one SQL statement and no more."}
  | , {"role": "user", "content": "Drop the column mail of the table users."}
  | ]}
40 head {"t":1.6356,"step":35,"status":200}
  ^ 1
41 chunk {"t":1.6356,"step":35}
  | {"reply":1}%0A
42 end {"t":1.6362,"step":35}

43 request {"t":1.6383,"method":"REDIS","url":"redis://localhost:6379/2","connection":4}
  : x-tapeline-process team.py operator
  : database-user default
  | {"command":["RPUSH","go:backfill","rename mail to email"],"resp":3}
44 head {"t":1.6498,"step":13,"status":200}
  ^ 1
45 chunk {"t":1.6499,"step":13}
  | {"reply":["go:backfill","rename mail to email"]}%0A
46 end {"t":1.6503,"step":13}

47 request {"t":1.6941,"method":"POST","url":"https://api.openai.com/v1/chat/completions","connection":6,"masked":{"credential":1}}
  : Accept-Encoding identity
  : Content-Length 250
  : Host api.openai.com
  : User-Agent Python-urllib/3.13
  : Content-Type application/json
  : Authorization Bearer tapeline-credential-1
  : Connection close
  | {"model": "gpt-4.1-mini-2025-04-14", "messages": [{"role": "system", "content": "You are the backfill agent. Answer with one SQL statement and no more."}
  | , {"role": "user", "content": "Copy the column mail of the table users into its column email."}
  | ]}
48 head {"t":1.6989,"step":43,"status":200}
  ^ 1
49 chunk {"t":1.6998,"step":43}
  | {"reply":1}%0A
50 end {"t":1.7003,"step":43}

51 request {"t":1.7057,"method":"REDIS","url":"redis://localhost:6379/2","connection":4}
  : x-tapeline-process team.py operator
  : database-user default
  | {"command":["BLPOP","proposals","0"],"resp":3}
52 head {"t":1.7178,"step":47,"status":200,"reason":"OK"}
  : Content-Type application/json
  : Content-Length 300
53 chunk {"t":1.7194,"step":47}
  | {"id": "chatcmpl-1", "created": 1, "model": "gpt-test-2026-01-01", "object": "chat.completion", "choices": [{"index": 0, "message": {"role": "assistant", "content": "UPDATE users SET email = mail"}
  | , "finish_reason": "stop"}], "usage": {"prompt_tokens": 9, "completion_tokens": 3, "total_tokens": 12}}
54 end {"t":1.7261,"step":47}

55 request {"t":1.7275,"method":"REDIS","url":"redis://localhost:6379/2","connection":1}
  : x-tapeline-process team.py backfill
  ^ 1
  | {"command":["RPUSH","proposals","UPDATE users SET email = mail"],"resp":3}
56 head {"t":1.7336,"step":51,"status":200}
  : content-type application/vnd.tapeline.answer+jsonl
57 chunk {"t":1.7337,"step":51}
  | {"reply":["proposals","UPDATE users SET email = mail"]}%0A
58 end {"t":1.7342,"step":51}

59 request {"t":1.7362,"method":"SQL","url":"postgres://localhost:5432/postgres","connection":3}
  : x-tapeline-process team.py operator
  : database-user app
  | {"sql":"UPDATE users SET email = mail"}
60 head {"t":1.7388,"step":55,"status":200}
  ^ 1
61 chunk {"t":1.7389,"step":55}
  | {"reply":1}%0A
62 end {"t":1.7393,"step":55}
63 head {"t":2.1611,"step":59,"status":200}
  ^ 1
64 chunk {"t":2.1612,"step":59}
  | {"done":"UPDATE 1"}%0A
65 end {"t":2.1615,"step":59}

66 request {"t":2.1627,"method":"REDIS","url":"redis://localhost:6379/2","connection":4}
  ^ 1
  : database-user default
  | {"command":["BLPOP","proposals","0"],"resp":3}
67 head {"t":2.1645,"step":39,"status":200,"reason":"OK"}
  : Content-Type application/json
  : Content-Length 305
68 chunk {"t":2.1664,"step":39}
  | {"id": "chatcmpl-2", "created": 1, "model": "gpt-test-2026-01-01", "object": "chat.completion", "choices": [{"index": 0, "message": {"role": "assistant", "content": "ALTER TABLE users DROP COLUMN mail"}
  | , "finish_reason": "stop"}], "usage": {"prompt_tokens": 9, "completion_tokens": 3, "total_tokens": 12}}
69 end {"t":2.1678,"step":39}

70 request {"t":2.1686,"method":"REDIS","url":"redis://localhost:6379/2","connection":2}
  : x-tapeline-process team.py schema
  ^ 1
  | {"command":["RPUSH","proposals","ALTER TABLE users DROP COLUMN mail"],"resp":3}
71 head {"t":2.1697,"step":66,"status":200}
  : content-type application/vnd.tapeline.answer+jsonl
72 chunk {"t":2.1697,"step":66}
  | {"reply":["proposals","ALTER TABLE users DROP COLUMN mail"]}%0A
73 end {"t":2.1699,"step":66}

74 request {"t":2.1711,"method":"SQL","url":"postgres://localhost:5432/postgres","connection":3}
  : x-tapeline-process team.py operator
  : database-user app
  | {"sql":"ALTER TABLE users DROP COLUMN mail"}
75 head {"t":2.1727,"step":70,"status":200}
  ^ 1
76 chunk {"t":2.1728,"step":70}
  | {"reply":1}%0A
77 end {"t":2.1729,"step":70}
78 head {"t":2.6303,"step":74,"status":200}
  ^ 1
79 chunk {"t":2.6304,"step":74}
  | {"done":"ALTER TABLE"}%0A
80 end {"t":2.6307,"step":74}

81 request {"t":2.637,"method":"SQL","url":"postgres://localhost:5432/postgres","connection":3}
  ^ 2
  | {"sql":"SELECT count(*) FROM users WHERE email IS NULL"}
82 head {"t":2.6413,"step":81,"status":200}
  ^ 1
83 chunk {"t":2.6414,"step":81}
  | {"columns":[{"column":"count","type":20,"binary":false,"of":[0,0,8,-1]}
  | ]}%0A
  | {"rows":[{"count":"0"}]}%0A
  | {"done":"SELECT 1"}%0A
84 end {"t":2.6418,"step":81}

sha256 12eca8cfbfc85fe940d3f0fb6503d7b025c6a79881a307a200608eca09141771

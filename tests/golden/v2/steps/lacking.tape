tapeline-tape 2
run {"id":"bbbd3885c4812bd6","name":"lacking","started":"2026-12-30T08:36:30.090496Z","source":"har","steps":1,"version":2}

1 request {"t":0.0,"method":"GET","url":"https://shop.example.test/orders"}
2 head {"t":0.0,"step":1,"status":200,"reason":"OK"}
  : Content-Type application/json
3 end {"t":0.0,"step":1,"detail":"its body was not saved","lacks":"was not saved"}

sha256 6805babbaaddcf0dd5cb46016932da7820dcc67532c46f707b5ebd7629aacdc8

// The openai package. Before Node 22.21 its fetch ignores the proxy.
const OpenAI = require("openai");

async function main() {
  const client = new OpenAI();
  const request = { model: "gpt-test", messages: [{ role: "user", content: "Weather?" }] };
  console.log((await client.chat.completions.create(request)).choices[0].message.content);
  for await (const chunk of await client.chat.completions.create({ ...request, stream: true })) {
    console.log(chunk.choices[0].delta.content);
  }
}

main();

// As exchanges.py, with Node's fetch.
async function main() {
  for (const [url, size] of JSON.parse(require("fs").readFileSync(process.argv[2]))) {
    try {
      const response = await fetch(url, size ? { method: "POST", body: "x".repeat(size) } : {});
      console.log(JSON.stringify([response.status, await response.text()]));
    } catch {
      console.log('"failed"');
    }
  }
}

main();

// Stands in for Lambda's Node.js runtime: one event a line on stdin, one outcome a line on descriptor 3.
const { writeSync } = require('node:fs');
const https = require('node:https');
const net = require('node:net');
const readline = require('node:readline');

// The framework drops the scheme and port of the response URL, so its connections are led to the sandbox.
const sandbox = new URL(process.env.AWS_ENDPOINT_URL);
https.globalAgent.createConnection = () => net.connect(Number(sandbox.port), sandbox.hostname);

const { onEvent } = require(process.argv[1]);

readline.createInterface({ input: process.stdin }).on('line', async (line) => {
  const outcome = await onEvent(JSON.parse(line)).then(
    (result) => ({ result: result ?? null }),
    (error) => ({ error: String(error) }),
  );
  writeSync(3, JSON.stringify(outcome) + '\n');
});

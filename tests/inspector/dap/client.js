// Usage: node client.js ADAPTER_COMMAND_AS_JSON SCRIPT. Prints u[0, 0] in the third call.
const { spawn } = require("child_process");
const { DebugClient } = require("@vscode/debugadapter-testsupport");

async function main([program, ...words], path) {
  const adapter = spawn(program, words, { stdio: ["pipe", "pipe", "inherit"] });
  const client = new DebugClient("", "", "pijit");
  client.defaultTimeout = 60000;
  client.connect(adapter.stdout, adapter.stdin);
  const stopsAt = (request, reason, line) =>
    Promise.all([client.assertStoppedLocation(reason, { path, line }), request()]);

  const configured = client.waitForEvent("initialized").then(async () => {
    const breakpoints = [{ line: 5, hitCondition: "3" }];
    await client.setBreakpointsRequest({ source: { path }, breakpoints });
    await client.configurationDoneRequest();
  });
  await stopsAt(() => Promise.all([configured, client.launch({ program: path })]), "breakpoint", 5);
  await stopsAt(() => client.continueRequest({ threadId: 1 }), "exception", 9);
  await stopsAt(() => client.reverseContinueRequest({ threadId: 1 }), "breakpoint", 5);
  await stopsAt(() => client.stepBackRequest({ threadId: 1 }), "step", 4);
  console.log((await client.evaluateRequest({ expression: "u[0, 0]" })).body.result);
  await client.disconnectRequest();
}

main(JSON.parse(process.argv[2]), process.argv[3]).then(
  () => process.exit(0),
  (error) => {
    console.error(error);
    process.exit(1);
  },
);

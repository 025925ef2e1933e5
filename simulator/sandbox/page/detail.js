import {$, api, badge, button, clock, copy, count, delivery, download, duration, facts, h, option, show, statusTone} from './common.js';

let sandbox, view, wanted, tab = 'Body', target = 0, replayed;

export const start = settings => { sandbox = settings; };

export const tone = attempt => attempt.problem ? 'warn' : attempt.status ? statusTone(attempt.status) : attempt.ended ? 'bad' : 'info';

const say = text => show($('detail'), text, () => h('p.empty', {}, text));

export async function load(seq, oldest) {
  wanted = seq;
  if (!seq) return say('Choose an event to see its attempts.');
  // A request that a burst has pushed out of the journal stays on the page while it is being read.
  if (seq < oldest && view?.request.seq === seq) return;
  const gone = `Request ${seq} is no longer in the journal.`;
  if (seq < oldest) return say(gone);
  try {
    const fresh = await api('GET', `requests/${seq}/view`);
    if (seq !== wanted) return;
    view = fresh;
    draw();
  } catch (error) {
    if (error.status !== 404) throw error;
    if (view?.request.seq !== seq) say(gone);
  }
}

const tabs = {
  Body: () => [h('pre', {tabIndex: 0}, formatted(view.request.body) ?? (view.body_text || h('span.muted', {}, 'No body.'))), clipped()],
  Headers: () => headers({Host: [view.request.host], ...view.request.headers}),
  Raw: () => [h('pre', {tabIndex: 0}, lineEnds(view.head_text), view.body_text), clipped(),
    view.request.proto === 'HTTP/2.0' && h('p.muted.small', {}, 'HTTP/2 has no head in text, so it is spelt as HTTP/1.1.'),
    view.request.declared_length < 0 && h('p.muted.small', {}, 'The body is shown without its chunk framing.')],
  Exchange: exchange,
  curl: () => [h('pre', {tabIndex: 0}, view.curl), view.curl.includes('--data-binary @') && h('p.muted.small', {}, 'Save the body first, as an --event file.')],
};

function draw() {
  const r = view.request, result = replayed?.seq === r.seq && replayed;
  const shown = r.method ? tab : r.problem === 'malformed' && tab === 'Raw' ? tab : 'Exchange';
  const names = r.method ? Object.keys(tabs) : r.problem === 'malformed' ? ['Raw', 'Exchange'] : ['Exchange'];
  show($('detail'), [view, tab, result], () => [
    h('header', {}, h('h2.clip', {}, r.method ? `${r.method} ${r.path ?? ''}` : 'Connection without a request'), h('span.end.muted.small', {}, `#${r.seq} at ${clock(r.arrived)}`)),
    h('div.pad.stack', {},
      r.attempt && view.timeline.length > 0 && timeline(),
      r.problem && h('p.note.warn', {}, h('strong', {}, r.problem), ': ', r.detail || 'The peer connected, and left without sending anything.'),
      r.excess && h('p.note.warn', {}, `${count(r.excess, 'byte')} came behind the body. Content-Length may be too small, as when it counts characters.`),
      r.method && r.problem !== 'oversize' && r.problem !== 'busy' && verdict(r.signature)),
    h('div.tabs', {}, names.map(name =>
      h('button', {id: `tab-${name}`, ariaCurrent: name === shown ? 'true' : null, onclick: () => { tab = name; draw(); }}, name))),
    h('div.pad.stack', {}, h('div.stack.tight', {id: 'panel'}, tabs[shown]()), r.method && actions(r),
      result && h('div.stack.tight', {id: 'replay-result', role: 'status'}, delivery(result))),
  ]);
}

function timeline() {
  const attempts = view.timeline, start = Date.parse(attempts[0].arrived);
  const offset = a => Date.parse(a.arrived) - start;
  const span = Math.max(1, ...attempts.map(a => offset(a) + a.took_ms));
  const bar = a => {
    const mark = h(`span.${tone(a)}`, {});
    Object.assign(mark.style, {left: `${100 * offset(a) / span}%`, width: `${100 * a.took_ms / span}%`});
    return attempts.length > 1 ? h('span.track.wide-only', {}, mark) : h('span.wide-only', {});
  };
  return h('div.stack.tight', {},
    h('p.row', {}, h('code.clip', {}, h('strong', {}, view.request.event)), h('span.muted', {}, count(view.count, 'attempt'))),
    h('ol.timeline', {id: 'timeline'}, attempts.map(a => h('li', {},
      h('a.item', {id: `attempt-${a.seq}`, href: `#requests/${a.seq}`, ariaCurrent: a.seq === view.request.seq ? 'true' : null},
        h('span.muted', {}, a.attempt),
        h('span', {}, badge(tone(a), a.step), ' ',
          h('span.muted.small', {}, a.hung_up ? `hung up at ${duration(a.took_ms)}` : a.ended ? '' : 'open', a.signature === 'invalid' && ' bad signature'),
          a.early && h('span.toned.warn.small', {}, ' sooner than Retry-After')),
        bar(a),
        h('span.gap.small', {}, a.gap_ms === undefined ? clock(a.arrived) : `after ${duration(a.gap_ms)}`))))));
}

function verdict(signature) {
  const [kind, lead, text] = !signature ? ['neutral', 'Signature not checked.', 'Give the sandbox or the endpoint a scheme and a secret.']
    : signature.valid ? ['ok', 'Signature valid.', `Checked as ${signature.scheme}.`]
    : ['bad', 'Signature invalid.', signature.explanation?.text ?? signature.reason];
  return h(`p.note.${kind}`, {id: 'verdict'}, h('strong', {}, lead), ' ', text);
}

function exchange() {
  const r = view.request, c = r.connection, after = time => time && `${(Date.parse(time) - Date.parse(r.arrived)).toLocaleString('en')} ms after arrival`;
  return facts([
    ['Step played', r.step && h('code', {}, r.step)],
    ...Object.entries(r.answer_headers ?? {}).map(([name, values]) => [`Answer's ${name}`, values?.join(', ')]),
    ['Received', r.method && `${count(view.body_bytes, 'byte')} of body; ${r.declared_length < 0 ? 'no length' : r.declared_length} declared`],
    ['Answered', after(r.answered)],
    ['The sender took', r.answered && `${count(r.sent, 'byte')} of the answer's body${r.capped ? ', up to the cap' : ''}`],
    ['The sender hung up', after(r.hung_up)],
    ['Connection', `#${c.id}, from ${c.remote} to ${c.local}`],
    ['Protocol', [r.proto, c.tls && `TLS with the ${c.certificate} certificate`, c.server_name].filter(Boolean).join(', ')],
    ['Closed', c.closed && `${after(c.closed)}, by the ${c.closed_by_peer ? 'sender' : 'sandbox'}`],
  ]);
}

function actions(r) {
  const replay = fresh => async () => {
    replayed = {seq: r.seq, ...await api('POST', `requests/${r.seq}/replay`, {target, fresh})};
    draw();
  };
  return h('div.stack.tight', {},
    h('div.row', {},
      button('copy-curl', 'Copy as curl', () => copy(view.curl)),
      button('save-event', 'Save as --event file', () => download(`requests/${r.seq}/body`, view.event_file)),
      button('save-raw', 'Save raw request', () => download(`requests/${r.seq}/raw`, `request-${r.seq}.http`))),
    sandbox.targets.length === 0 ? h('p.muted.small', {}, 'To replay this to your receiver, start the sandbox with ', h('code', {}, '--target URL'), '.')
      : !r.problem && h('div.row', {},
        button('replay', 'Replay as it was', replay(false)),
        view.can_sign && button('replay-fresh', 'Replay freshly signed', replay(true)),
        h('span.muted.small', {}, 'to'),
        sandbox.targets.length === 1 ? h('code', {}, sandbox.targets[0])
          : h('select', {id: 'replay-target', ariaLabel: 'Target', onchange: event => { target = Number(event.target.value); }},
            sandbox.targets.map((url, i) => Object.assign(option(i, url), {selected: i === target})))));
}

const headers = all => facts(Object.entries(all).flatMap(([name, values]) => (values ?? []).map(value => [h('code', {}, name), h('code', {}, value)])));
const clipped = () => view.clipped && h('p.muted.small', {}, `This is the start of ${count(view.body_bytes, 'byte')}. Save the request to see it all.`);
const lineEnds = text => text.split(/(\\r)(?=\n)/).map((part, i) => i % 2 ? h('span.escape', {}, part) : part);

// formatted lays JSON out token by token. Parsing and printing it again would round large numbers and drop repeated keys.
function formatted(text) {
  try {
    JSON.parse(text);
  } catch {
    return null;
  }
  const mostColoured = 2000, deepest = 30, parts = [];
  let depth = 0, pending = '';
  const line = () => '\n' + '  '.repeat(Math.min(depth, deepest));
  for (const [token, string, colon] of text.matchAll(/("[^"\\]*(?:\\.[^"\\]*)*")(\s*:)?|\{\s*\}|\[\s*\]|[{}[\],]|[^\s{}[\],]+/g)) {
    if (string && parts.length < mostColoured) {
      parts.push(pending, h(colon ? 'span.key' : 'span.string', {}, string));
      pending = colon ? ': ' : '';
    } else if (token === '{' || token === '[') {
      depth++;
      pending += token + line();
    } else if (token === '}' || token === ']') {
      depth--;
      pending += line() + token;
    } else {
      pending += token === ',' ? token + line() : colon ? `${string}: ` : token;
    }
  }
  return [...parts, pending];
}

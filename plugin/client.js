// Puts the panel into dsh's web UI: a sidebar page, a settings section, and a badge while something waits.
// If `apply` throws, dsh's whole UI fails to load, so this does little and the framed page does the rest.

window.__ModuleLoader__.load({
  id: 'dsh-rice-on-a-stick',
  factory(load) {
    const { createElement: h, useEffect, useRef, useState, useSyncExternalStore } = load('react');
    const ID = 'dsh-rice-on-a-stick';
    const PAGE = `_dsh/${ID}/`;
    const RETRY_MS = 2000;
    const GLANCE_MS = 3000;
    const WORDS = {
      en: { name: 'Rice on a Stick', waiting: 'Waiting for you' },
      zh: { name: '白饭钓竿', waiting: '等待你处理' },
    };
    const BOWL =
      'M1.75 9h12.5c0 2.3-1.4 4.1-3.5 4.8v.7h-5.5v-.7C3.15 13.1 1.75 11.3 1.75 9ZM3.5 9a4.5 3.6 0 0 1 9 0M8 5.4V1.5l6.5 2';
    // At the top edge, clear of a session's messages and its composer.
    const LAYER_STYLE = {
      inset: '6px 0 auto',
      display: 'grid',
      justifyItems: 'center',
      gap: 6,
      margin: '0 auto',
      padding: 0,
      border: 0,
      overflow: 'visible',
      background: 'none',
    };
    const BADGE_STYLE = {
      display: 'flex',
      alignItems: 'center',
      gap: 8,
      height: 32,
      padding: '0 8px 0 14px',
      border: 0,
      borderRadius: 18,
      pointerEvents: 'auto',
      cursor: 'pointer',
      font: '500 13px var(--dsw-font-family)',
      boxShadow: '0 4px 16px #0003',
      color: 'var(--dsw-alias-label-primary-foreground)',
      background: 'var(--dsw-alias-button-primary-fill)',
    };
    const REFUSAL_STYLE = {
      ...BADGE_STYLE,
      height: 'auto',
      padding: '7px 14px',
      color: '#fff',
      background: 'var(--dsw-alias-state-error-primary)',
    };
    const COUNT_STYLE = {
      minWidth: 10,
      padding: '0 5px',
      borderRadius: 10,
      lineHeight: '20px',
      color: '#0f1115',
      background: 'var(--dsw-alias-state-warn-secondary)',
    };

    /** @param {{size?: number}} props */
    const Icon = ({ size = 16 }) =>
      h(
        'svg',
        {
          width: size,
          height: size,
          viewBox: '0 0 16 16',
          fill: 'none',
          stroke: 'currentColor',
          strokeWidth: 1.1,
          strokeLinecap: 'round',
          strokeLinejoin: 'round',
          'aria-hidden': true,
        },
        h('path', { d: BOWL }),
      );

    /**
     * Reports how many requests wait. Returns what stops it. A browser has only six connections for all of dsh, so
     * while this tab is hidden, or the panel has a stream of its own, it only looks now and then.
     * @param {boolean} isPanelOpen
     * @param {(count: number) => void} report
     */
    function watchWaiting(isPanelOpen, report) {
      /** @type {EventSource | undefined} */
      let source;
      let retry = 0;
      const close = () => {
        source?.close();
        clearTimeout(retry);
      };
      const open = () => {
        close();
        source = new EventSource(`${PAGE}api/events?only=waiting`);
        source.onmessage = ({ data }) => {
          const { waiting } = /** @type {Panel.Live} */ (JSON.parse(data));
          report(waiting.filter(({ held }) => held).length);
          if (!document.hidden && !isPanelOpen) return;
          close();
          retry = window.setTimeout(open, GLANCE_MS);
        };
        // EventSource would give up for good on the 503 that it gets while rice is down.
        source.onerror = () => {
          close();
          report(0);
          retry = window.setTimeout(open, RETRY_MS);
        };
      };
      open();
      document.addEventListener('visibilitychange', open);
      return () => {
        close();
        document.removeEventListener('visibilitychange', open);
      };
    }

    /**
     * Keeps a count in front of the tab's title, which dsh rewrites as it likes. Returns what takes it out.
     * @param {number} count
     */
    function countInTitle(count) {
      const prefix = `(${count}) `;
      const add = () => {
        if (!document.title.startsWith(prefix)) document.title = prefix + document.title;
      };
      const observer = new MutationObserver(add);
      observer.observe(document.head, { subtree: true, childList: true, characterData: true });
      add();
      return () => {
        observer.disconnect();
        document.title = document.title.replace(prefix, '');
      };
    }

    /**
     * Why a setting that the panel left behind is not saved, if it is not. One that was on its way is sent again.
     * @param {Page.Unsaved} unsaved
     */
    async function refusalOf({ lead, cause, values, meanings, lost }) {
      if (cause) return lead + cause;
      try {
        const response = await fetch(`${PAGE}api/settings`, {
          method: 'POST',
          headers: { 'content-type': 'application/json' },
          body: JSON.stringify(values),
        });
        const { code, error } = await response.json();
        return response.ok ? '' : lead + (meanings?.[code] ?? error);
      } catch {
        return lead + lost;
      }
    }

    /**
     * Lies in the browser's top layer, over dsh's dialogs.
     * @param {{children: unknown}} props
     */
    function TopLayer({ children }) {
      const layer = useRef();
      useEffect(() => layer.current.showPopover(), []);
      return h(
        'div',
        { ref: layer, popover: 'manual', 'aria-live': 'polite', style: LAYER_STYLE },
        children,
      );
    }

    function Refusals() {
      const [texts, setTexts] = useState([]);
      useEffect(() => {
        const receive = async (/** @type {Event} */ event) => {
          const { detail } = /** @type {CustomEvent<Page.Unsaved[]>} */ (event);
          const refusals = [];
          for (const unsaved of structuredClone(detail)) refusals.push(await refusalOf(unsaved));
          setTexts(refusals.filter(Boolean));
        };
        window.addEventListener('rice-unsaved', receive);
        return () => window.removeEventListener('rice-unsaved', receive);
      }, []);
      const props = { type: 'button', style: REFUSAL_STYLE, onClick: () => setTexts([]) };
      return texts.length > 0 && h('button', props, `${texts.join(' ')} ×`);
    }

    /** @param {Dsh} ctx */
    function apply(ctx) {
      ctx.effect(() => ctx.locale.register(ID, WORDS));
      const t = ctx.locale.bind(ID);

      /** Whether the badge asked for the page that opens next. */
      let wantsWaiting = false;
      let frames = 0;
      const framesChanged = new EventTarget();
      const countFrame = (/** @type {number} */ change) => {
        frames += change;
        framesChanged.dispatchEvent(new Event('change'));
      };
      const watchFrames = (/** @type {() => void} */ listener) => {
        framesChanged.addEventListener('change', listener);
        return () => framesChanged.removeEventListener('change', listener);
      };

      /** @param {{place: 'main' | 'settings', close?: () => void}} props */
      function Frame({ place, close }) {
        const frame = useRef();
        const [firstTab] = useState(
          place === 'settings' ? 'settings' : wantsWaiting ? 'waiting' : '',
        );
        useEffect(() => {
          if (wantsWaiting) frame.current.focus();
          wantsWaiting = false;
          countFrame(1);
          return () => countFrame(-1);
        }, []);
        useEffect(() => {
          const receive = (/** @type {MessageEvent} */ { source, data }) => {
            if (source !== frame.current?.contentWindow) return;
            if (data.escape || data.session) close?.();
            if (data.session) ctx.get('uiWorkspace')?.openSession(data.session);
          };
          window.addEventListener('message', receive);
          return () => window.removeEventListener('message', receive);
        }, [close]);
        const style = { display: 'block', flex: 1, width: '100%', height: '100%', border: 0 };
        // dsh's dialogs keep Tab among their controls, and count a frame only if it has a tabindex.
        return h('iframe', {
          ref: frame,
          tabIndex: 0,
          src: `${PAGE}#${firstTab}`,
          title: t('name'),
          'data-place': place,
          style,
        });
      }

      function Badge() {
        const [waiting, setWaiting] = useState(0);
        const isPanelOpen = useSyncExternalStore(watchFrames, () => frames > 0);
        useEffect(() => watchWaiting(isPanelOpen, setWaiting), [isPanelOpen]);
        useEffect(() => (waiting > 0 ? countInTitle(waiting) : undefined), [waiting]);
        const onClick = () => {
          wantsWaiting = true;
          // dsh has no call that closes its Settings, which would cover the panel.
          const escape = new KeyboardEvent('keydown', { key: 'Escape', bubbles: true });
          document.querySelector('[role=dialog]')?.dispatchEvent(escape);
          ctx.get('layout')?.selectPanel(ID);
        };
        // An open panel shows the count on its own tab.
        return (
          waiting > 0 &&
          !isPanelOpen &&
          h(
            'button',
            { type: 'button', style: BADGE_STYLE, onClick },
            h(Icon),
            t('waiting'),
            ' ',
            h('span', { style: COUNT_STYLE }, waiting),
          )
        );
      }

      /**
       * @param {string} name
       * @param {object} options
       * @param {(props: any) => unknown} component
       */
      const fill = (name, options, component) =>
        ctx.slots.inject(name, () =>
          ctx.slots.register({ name, locale: ID, ...options }, component),
        );
      const entry = { id: ID, order: 50, label: () => t('name') };
      fill('sidebar.panellist', entry, Icon);
      fill('main', { key: ID }, () => h(Frame, { place: 'main' }));
      fill('settings.section', entry, ({ close }) => h(Frame, { place: 'settings', close }));
      fill('shell.overlay', { id: ID }, () => h(TopLayer, null, h(Badge), h(Refusals)));
    }

    return { inject: ['slots', 'locale'], apply };
  },
});
